// The script of every scripted tool. It carries out the steps of the plan in its input, or on a
// schedule those of the plan for that time. Only the posting that books a payout has a transaction
// id, so that nothing but the journal keeps the others from happening twice.
export default async (input, remit) => {
  const post = ({ tag, amount, transactionId }) =>
    remit.ledger.post({
      transactionId,
      currency: "USD",
      description: tag,
      entries: [
        { account: "cash", direction: "CREDIT", amount },
        { account: "paid", direction: "DEBIT", amount },
      ],
    });
  let opened;
  const sessionOf = async ({ session }) =>
    session ?? (opened ??= (await remit.sessions.open("clerk")).sessionId);
  const steps = {
    post,
    postAndVoid: async (step) => remit.ledger.void((await post(step)).transactionId),
    bank: (step) => remit.external("bank.pay", step),
    keyed: (step) => remit.external("keyed.pay", step),
    payAndBook: async (step) => {
      const { id } = await remit.external(`${step.connection}.pay`, { ...step, isBooked: true });
      await post({ ...step, tag: `${Number(step.tag) + 1}`, transactionId: `${id}-booked` });
    },
    payIfOpen: async (step) => {
      const { isOpen } = await remit.external("bank.look", { tag: step.tag });
      if (isOpen) await remit.external("bank.pay", step);
    },
    read: () => remit.ledger.balance("cash", "USD"),
    fail: () => {
      throw new Error("as planned");
    },
    call: (step) => remit.call(step.tool, step.input),
    start: (step) => remit.start(step.tool, step.input),
    send: async (step) => remit.sessions.send(await sessionOf(step), step.input),
    close: async (step) => remit.sessions.close(await sessionOf(step)),
  };

  const { plan } = input.byTime?.[Date.parse(remit.scheduledFor)] ?? input;
  for (const step of plan) {
    try {
      await steps[step.do](step);
    } catch (error) {
      if (!step.caught) throw error;
    }
  }
  return plan.length;
};
