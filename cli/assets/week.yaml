# The shop whose week `remit demo --serve` shows. STAND_IN is the address of the stand-in for its
# card processor, its bank and its identity provider.
kind: Connection
name: cards
type: HTTP
url: STAND_IN/cards
policies:
  - name: lead
    description: Refunds above 100, or 15,000 JPY, need a team lead.
    effect: REQUIRE_APPROVAL
    actions: [INSERT]
    resources: [external.cards.createRefund]
    assertions:
      medium: >-
        context.document.amount > (context.document.currency == 'JPY' ? 15000 : 100) &&
        context.document.amount <= (context.document.currency == 'JPY' ? 150000 : 1000)
    expires: 72h
  - name: finance
    description: Refunds above 1,000, or 150,000 JPY, need two people from finance.
    effect: REQUIRE_APPROVAL
    actions: [INSERT]
    resources: [external.cards.createRefund]
    assertions:
      large: "context.document.amount > (context.document.currency == 'JPY' ? 150000 : 1000)"
    approvers:
      count: 2
      when: "'finance' in context.approver.claims.groups"
    expires: 5d
budgets:
  - name: within-the-order
    resources: [external.cards.createRefund]
    window: EVER
    per: context.document.input.order
    limitFrom: context.document.input.orderTotal
  - name: refunds-per-customer
    resources: [external.cards.createRefund]
    window: 30d
    per: context.document.input.customer
    count: 4
  - name: daily-refunds
    resources: [external.cards.createRefund]
    window: DAY
    timezone: Europe/Berlin
    limit: {USD: "20000", EUR: "12000", GBP: "8000", CAD: "6000", JPY: "900000"}
operations:
  getOrder:
    method: GET
    path: /orders/{id}
  listRefunds:
    method: GET
    path: /refunds
  createRefund:
    method: POST
    path: /refunds
    amount: input.amount
    currency: input.currency
    minorUnits: true
    uniqueBy: input.order
    summary: "'Refund of order ' + input.order"
    references: [input.order, input.customer]
    providerId: output.id
    pendingWhen: output.status == 'pending'
    failedWhen: output.status == 'failed'
    resultFields: {id: "The refund's id, such as re_1001", status: "Its status, such as succeeded"}
    lookup:
      operation: listRefunds
      input: "{'order': input.order}"
      matches: output.data
---
kind: Connection
name: bank
type: HTTP
url: STAND_IN/bank
budgets:
  - name: weekly-payouts
    resources: [external.bank.createPayout]
    window: 7d
    limit: {USD: "56000"}
operations:
  listStatements:
    method: GET
    path: /statements
  createPayout:
    method: POST
    path: /payouts
    amount: input.amount
    currency: "'USD'"
    minorUnits: true
    uniqueBy: input.statement
    summary: "'Payout to ' + input.payee"
    references: [input.statement, input.payee]
    providerId: output.id
---
{kind: Account, code: goodwill, normalBalance: DEBIT}
---
{kind: Account, code: store-credit, normalBalance: CREDIT}
---
kind: Tool
name: look-up-order
description: Show an order's total, its customer and how it was delivered.
operation: cards.getOrder
references: [input.id]
policies:
  - {name: read, effect: ALLOW, actions: [SELECT], resources: [external.cards.getOrder]}
---
kind: Tool
name: refund-order
description: Refund an order, in whole or in part. An order can be refunded once.
inputSchema:
  type: object
  properties:
    order: {type: string, description: "The order's id, such as A-1001."}
    amount: {type: integer, minimum: 1, description: "In the currency's smallest unit: 1999 is 19.99 USD."}
  required: [order, amount]
references: [input.order]
script: |
  export default async function (input, remit) {
    const order = await remit.external("cards.getOrder", { id: input.order });
    return remit.external("cards.createRefund", {
      order: order.id,
      amount: input.amount,
      currency: order.currency,
      customer: order.customer,
      orderTotal: order.total,
    });
  }
policies:
  - {name: cards, effect: ALLOW, actions: [SELECT, INSERT], resources: [external.cards]}
---
kind: Tool
name: return-order
description: Refund an order, and pay the courier who collects it.
tools: [refund-order]
references: [input.order]
script: |
  export default async function (input, remit) {
    await remit.call("refund-order", { order: input.order, amount: input.amount });
    return remit.external("bank.createPayout", { statement: `return-${input.order}`, payee: input.courier, amount: 1250 });
  }
policies:
  - {name: pay, effect: ALLOW, actions: [SELECT, INSERT], resources: [external.cards, external.bank.createPayout]}
---
kind: Tool
name: grant-credit
description: Give a customer store credit for an order that went wrong.
references: [input.order]
script: |
  export default (input, remit) => remit.ledger.post({
    transactionId: `credit-${input.order}`,
    description: `Store credit for order ${input.order}`,
    currency: "USD",
    entries: [
      { account: "goodwill", direction: "DEBIT", amount: input.amount },
      { account: "store-credit", direction: "CREDIT", amount: input.amount },
    ],
  });
policies:
  - {name: post, effect: ALLOW, actions: [INSERT], resources: [financial.Transaction]}
---
kind: Tool
name: withdraw-credit
description: Take back an order's store credit.
references: [input.order]
script: "export default (input, remit) => remit.ledger.void(`credit-${input.order}`);"
policies:
  - {name: void, effect: ALLOW, actions: [DELETE], resources: [financial.Transaction]}
---
kind: Tool
name: pay-sellers
description: Start a payout for each of the day's statements.
schedules:
  - {cron: "0 2 * * *"}
tools: [pay-seller]
script: |
  export default async function (input, remit) {
    const statements = await remit.external("bank.listStatements", { day: remit.scheduledFor.slice(0, 10) });
    for (const statement of statements.data) {
      await remit.start("pay-seller", statement);
    }
    return { statements: statements.data.length };
  }
policies:
  - {name: bank, effect: ALLOW, actions: [SELECT, INSERT], resources: [external.bank]}
---
kind: Tool
name: pay-seller
description: Pay one statement.
operation: bank.createPayout
policies:
  - {name: pay, effect: ALLOW, actions: [INSERT], resources: [external.bank.createPayout]}
---
kind: McpServer
name: support
description: The tools of customer support.
tools: [look-up-order, refund-order, return-order, grant-credit]
policies:
  - {name: support, effect: ALLOW, actions: [SELECT, INSERT], resources: ["external.*", "financial.*"]}
  - name: small-credits
    effect: DENY
    actions: [INSERT]
    resources: [financial.Transaction]
    assertions: {large: "context.document.amount > 50"}
budgets:
  - name: weekly-credit
    resources: [financial.Transaction]
    window: 7d
    per: context.auth.subject
    limit: {USD: "1100"}
---
kind: Client
principal: support-bot
description: The agent in the shop's chat.
policies:
  - {name: use-support, effect: ALLOW, actions: [INVOKE], resources: [actions.Action.support]}
  - {name: pay, effect: ALLOW, actions: [SELECT, INSERT], resources: ["external.*", "financial.*"]}
---
kind: Client
principal: mail-bot
description: The agent that answers email.
policies:
  - {name: use-support, effect: ALLOW, actions: [INVOKE], resources: [actions.Action.support]}
  - {name: pay, effect: ALLOW, actions: [SELECT, INSERT], resources: ["external.*", "financial.*"]}
---
kind: Client
principal: trial-bot
description: An agent that the shop tried for a day.
policies:
  - {name: use-support, effect: ALLOW, actions: [INVOKE], resources: [actions.Action.support]}
  - {name: read, effect: ALLOW, actions: [SELECT], resources: [external.cards.getOrder]}
---
kind: Client
principal: review-bot
description: An agent that reads reviews, and may only suggest a refund.
policies:
  - {name: suggest, effect: ALLOW, actions: [INSERT], resources: [actions.Proposal]}
---
kind: Issuer
url: STAND_IN/login
audience: remit
fullClients: [back-office]
---
kind: Client
principal: STAND_IN/login
description: Everyone who works at the shop.
policies:
  - {name: tools, effect: ALLOW, actions: [INVOKE], resources: [actions.Action]}
  - {name: pay, effect: ALLOW, actions: [SELECT, INSERT, DELETE], resources: ["external.*", "financial.*"]}
  - name: oversee
    effect: ALLOW
    actions: [SELECT]
    resources: [actions.Execution, actions.Action, system.Connection]
  - name: decide
    effect: ALLOW
    actions: [SELECT, UPDATE]
    resources: [actions.Approval, actions.Proposal, system.Pause]
    assertions: {manager: "context.auth.claims.groups.exists(group, group in ['leads', 'finance'])"}
