// A provider that checks nothing. It would refund above a charge and pay a statement twice, so every
// refusal in the walk-through is Remit's.

import { createHmac, randomUUID } from "node:crypto";

const WEBHOOK_SECRET = "whsec_stand_in";

const charges = [
  { id: "ch_lamp", customer: "cus_ann", amount: 8000, currency: "usd", returned: false },
  { id: "ch_desk", customer: "cus_ann", amount: 60000, currency: "usd", returned: false },
  { id: "ch_sofa", customer: "cus_bob", amount: 240000, currency: "usd", returned: true },
];
const closed = new Date().toISOString();
const statements = Array.from({ length: 500 }, (_, index) => ({
  id: `st_${index + 1}`,
  seller: `seller_${index + 1}`,
  amount: 2000 + 25 * index,
  currency: "usd",
  closed,
}));
const refunds = [];
const payouts = [];

function add(list, prefix, fields) {
  const object = { id: `${prefix}_${list.length + 1}`, ...fields };
  list.push(object);
  return object;
}

function standingPayout(statement) {
  return payouts.find((payout) => payout.statement === statement && payout.status !== "failed");
}

function unpaidStatements({ closedBy, limit }) {
  const isDue = (statement) => new Date(statement.closed) <= new Date(closedBy);
  const unpaid = statements.filter((statement) => isDue(statement) && !standingPayout(statement.id));
  return { data: unpaid.slice(0, Number(limit)) };
}

function totals(list) {
  const standing = list.filter((object) => object.status !== "failed");
  return { count: standing.length, cents: standing.reduce((sum, object) => sum + object.amount, 0) };
}

/** Has the seller's bank send a statement's payout back, and tells Remit as Stripe would. */
async function bounce(statement, remitUrl) {
  const payout = standingPayout(statement);
  if (!payout) return undefined;
  payout.status = "failed";
  const created = Math.floor(Date.now() / 1000);
  const body = JSON.stringify({ id: randomUUID(), type: "payout.failed", created, data: { object: payout } });
  const signature = createHmac("sha256", WEBHOOK_SECRET).update(`${created}.${body}`).digest("hex");
  const headers = { "stripe-signature": `t=${created},v1=${signature}` };
  const reply = await fetch(`${remitUrl}/webhooks/psp`, { method: "POST", headers, body });
  return `${payout.id} has failed. Remit answered the webhook with ${reply.status}.`;
}

export function providerRoutes(remitUrl) {
  return [
    ["GET /psp/charges/(?<id>\\w+)", ({ id }) => charges.find((charge) => charge.id === id)],
    ["POST /psp/refunds", (input) => add(refunds, "re", { ...input, status: "succeeded" })],
    ["GET /psp/refunds", ({ ticket }) => ({ data: refunds.filter((refund) => refund.ticket === ticket) })],
    ["GET /psp/statements/unpaid", unpaidStatements],
    ["GET /psp/statements/(?<id>\\w+)", ({ id }) => statements.find((statement) => statement.id === id)],
    ["POST /psp/payouts", (input) => add(payouts, "po", { ...input, status: "paid" })],
    ["GET /psp/payouts", ({ statement }) => ({ data: payouts.filter((payout) => payout.statement === statement) })],
    // These two are for the reader, and Remit does not call them.
    ["GET /books", () => ({ refunds: totals(refunds), payouts: totals(payouts) })],
    ["POST /bounce/(?<statement>\\w+)", ({ statement }) => bounce(statement, remitUrl)],
  ];
}
