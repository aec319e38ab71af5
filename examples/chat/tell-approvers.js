/**
 * @typedef {object} Review
 * @property {"approval" | "reconciliation"} kind
 * @property {string} approvalId
 * @property {string} requester
 * @property {string} operation
 * @property {string} resource
 * @property {string | null} amount
 * @property {string | null} currency
 * @property {string | null} summary
 * @property {string[]} [references]
 * @property {string | null} intent
 * @property {string | null} description
 * @property {string | null} url
 */

// Slack takes 3,000 characters in a section, and escaping can make five of one.
const SHOWN_CHARACTERS = 500;

/**
 * Shows the start of users' text as code on one line, so that it cannot pass for another part of
 * the message.
 * @param {string} text
 */
function quoted(text) {
  const characters = Array.from(text.replace(/[\s\p{C}]+/gu, " ").replaceAll("`", "'"));
  const ending = characters.length > SHOWN_CHARACTERS ? "…" : "";
  return "`" + characters.slice(0, SHOWN_CHARACTERS).join("") + ending + "`";
}

/**
 * To Slack, these three characters begin a mention or a link.
 * @param {string} text
 */
const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** @type {Tool<{data: Review}>} */
export default async function ({ data }, remit) {
  const what = [data.operation, data.resource, data.amount, data.currency].filter(Boolean).join(" ");
  const facts = [
    data.kind === "approval"
      ? `${quoted(data.requester)} asks for ${what}. To allow it: remit approve ${data.approvalId}`
      : `${what} may or may not have happened. Look, then: remit reconcile ${data.approvalId}, with --applied or --not-applied`,
    data.description && `The rule: ${quoted(data.description)}`,
    data.summary && `Summary: ${quoted(data.summary)}`,
    data.references?.length && `References: ${quoted(data.references.join(", "))}`,
    data.intent && `The agent says: ${quoted(data.intent)}`,
  ];
  const lines = facts.flatMap((fact) => (fact ? [escaped(fact)] : []));
  if (data.url) lines.push(`<${data.url}|Review it in the console>`);
  // With `verbatim`, an address or a name in users' text does not become a link or a mention.
  const blocks = lines.map((text) => ({ type: "section", text: { type: "mrkdwn", text, verbatim: true } }));
  return remit.external("chat.post", { text: lines.join("\n"), blocks, unfurl_links: false });
}
