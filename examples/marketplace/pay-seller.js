/** @type {Tool<{statement: string}>} */
export default async function (input, remit) {
  const { id, seller, amount, currency } = await remit.external("psp.getStatement", { id: input.statement });
  const payout = await remit.external("psp.createPayout", { statement: id, seller, amount, currency });
  const dollars = (amount / 100).toFixed(2);
  await remit.ledger.post({
    // Two runs that are given the same payout make one posting, and a new payout makes a new one.
    transactionId: `payout-${payout.id}`,
    description: `Payout of ${id} to ${seller}`,
    currency: "USD",
    entries: [
      { account: "paid-to-sellers", direction: "DEBIT", amount: dollars },
      { account: "provider-balance", direction: "CREDIT", amount: dollars },
    ],
  });
  return { payout: payout.id };
}
