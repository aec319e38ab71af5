/** @type {Tool<{data: Record<string, string | null>}>} */
export default async function ({ data }, remit) {
  const what = [data.operation, data.resource, data.amount, data.currency].filter(Boolean).join(" ");
  const text =
    data.kind === "approval"
      ? `${data.requester} asks for ${what}. To allow it: remit approve ${data.approvalId}`
      : `${what} may or may not have happened. Look, then: remit reconcile ${data.approvalId}, with --applied or --not-applied`;
  // To Slack, these three begin a mention or a link.
  const plain = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  return remit.external("chat.post", { text: plain });
}
