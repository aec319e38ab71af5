/** @type {Tool<{data: {providerId: string}}>} */
export default async function (event, remit) {
  // The payout's id finds the posting even if another run was the first to make it.
  return remit.ledger.void(`payout-${event.data.providerId}`);
}
