/** @type {Tool<{ticket: string, charge: string, amount: number}>} */
export default async function (input, remit) {
  // Everything that the connection's rules go by comes from the provider, where no caller can make it up.
  const charge = await remit.external("psp.getCharge", { id: input.charge });
  const refund = await remit.external("psp.createRefund", {
    ticket: input.ticket,
    amount: input.amount,
    charge: charge.id,
    chargeAmount: charge.amount,
    currency: charge.currency,
    customer: charge.customer,
    returned: charge.returned,
  });
  return { refund: refund.id, status: refund.status };
}
