// Runs before each script. It builds `remit` and `console`, and takes the clock and randomness
// from the execution, so that the same answers always lead to the same requests.
(function (
  /** @type {(method: string, values: unknown[]) => {now: number, value?: unknown, error?: {message: string}}} */ ask,
  /** @type {(line: string) => void} */ log,
  /** @type {string} */ executionId,
  /** @type {number} */ now,
  /** @type {string | undefined} */ scheduledFor,
) {
  "use strict";
  const globals = /** @type {Record<string, unknown>} */ (globalThis);

  const RealDate = Date;
  globals.Date = new Proxy(RealDate, {
    construct: (target, parts, subclass) => Reflect.construct(target, parts.length ? parts : [now], subclass),
    apply: () => new RealDate(now).toString(),
  });
  RealDate.now = () => now;
  RealDate.prototype.constructor = Date;
  delete globals.performance;
  delete globals.WeakRef;
  delete globals.FinalizationRegistry;

  // SplitMix64, seeded with both halves of the execution's id.
  const seed = BigInt(`0x0${executionId.replaceAll("-", "")}`);
  let state = seed ^ (seed >> 64n);
  /** @type {(bits: bigint, shift: bigint, factor: bigint) => bigint} */
  const mix = (bits, shift, factor) => BigInt.asUintN(64, (bits ^ (bits >> shift)) * factor);
  Math.random = () => {
    state = BigInt.asUintN(64, state + 0x9e3779b97f4a7c15n);
    const bits = mix(mix(mix(state, 30n, 0xbf58476d1ce4e5b9n), 27n, 0x94d049bb133111ebn), 31n, 1n);
    return Number(bits >> 11n) / 2 ** 53;
  };

  /** @param {unknown} value */
  const show = (value) => {
    if (typeof value !== "object" || value instanceof Error) return String(value);
    try {
      return JSON.stringify(value, (_, part) => (typeof part === "bigint" ? `${part}n` : part));
    } catch {
      return "[an object that cannot be shown]";
    }
  };
  /** @param {unknown[]} values */
  const print = (...values) => log(values.map(show).join(" ").toWellFormed());
  globals.console = { log: print, info: print, warn: print, error: print, debug: print };

  const requestOfError = new WeakMap();
  let requests = 0;
  /** @type {(name: string) => (...values: unknown[]) => Promise<unknown>} */
  const method = (name) => async (...values) => {
    const answer = ask(name, values);
    const request = requests++;
    now = answer.now;
    if (!answer.error) return answer.value;
    const error = Object.assign(new Error(answer.error.message), answer.error);
    requestOfError.set(error, request);
    throw error;
  };
  const remit = {
    executionId,
    scheduledFor: scheduledFor ?? null,
    call: method("call"),
    start: method("start"),
    external: method("external"),
    sessions: { open: method("sessions.open"), send: method("sessions.send"), close: method("sessions.close") },
    ledger: {
      post: method("ledger.post"),
      void: method("ledger.void"),
      balance: method("ledger.balance"),
      account: method("ledger.account"),
      transaction: method("ledger.transaction"),
    },
  };

  return {
    /** @type {(tool: Function, input: unknown) => Promise<unknown>} */
    run: async (tool, input) => tool(input, remit),
    /** @type {(thrown: object) => number | undefined} */
    requestOf: (thrown) => requestOfError.get(thrown),
  };
});
