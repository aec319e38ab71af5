/** @type {Tool} */
export default async function (input, remit) {
  // A rerun keeps its night's time, so it leaves later statements to later runs.
  const closedBy = remit.scheduledFor ?? new Date().toISOString();
  // An execution has 1,000 steps. Whatever is beyond this page stays unpaid until the next run.
  const unpaid = await remit.external("psp.listUnpaidStatements", { closedBy, limit: 900 });
  for (const statement of unpaid.data) {
    await remit.start("pay-seller", { statement: statement.id });
  }
  return { statements: unpaid.data.length };
}
