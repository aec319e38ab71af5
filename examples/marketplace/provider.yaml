# The payment provider, with every rule about money. They hold on every route to it.
# docs/marketplace.md walks through this folder.
kind: Connection
name: psp
type: HTTP
url: http://127.0.0.1:4545/psp
headers: {Authorization: "Bearer ${secret:psp-key}"}
policies:
  - name: dollars-only   # The thresholds below are in USD.
    effect: DENY
    actions: [INSERT]
    resources: ["external.psp.*"]
    assertions: {foreign: "context.document.currency != 'USD'"}
  - name: lead
    description: Refunds above 50 USD need a lead.
    effect: REQUIRE_APPROVAL
    actions: [INSERT]
    resources: [external.psp.createRefund]
    assertions: {medium: "context.document.amount > 50 && context.document.amount <= 1000"}
    approvers:
      when: "'leads' in context.approver.claims.groups"
  - name: finance
    description: Refunds above 1,000 USD need two people from finance.
    effect: REQUIRE_APPROVAL
    actions: [INSERT]
    resources: [external.psp.createRefund]
    assertions: {large: "context.document.amount > 1000"}
    approvers:
      count: 2
      when: "'finance' in context.approver.claims.groups"
    expires: 72h
budgets:
  - name: within-the-charge
    resources: [external.psp.createRefund]
    window: EVER
    per: context.document.input.charge
    limitFrom: context.document.input.chargeAmount
  - name: refunds-per-customer
    resources: [external.psp.createRefund]
    window: 30d
    per: context.document.input.customer
    count: 3
  - name: goodwill-per-customer
    resources: [external.psp.createRefund]
    assertions: {goodwill: "!context.document.input.returned"}
    window: 30d
    per: context.document.input.customer
    limit: {USD: "300"}
  - name: daily-payouts
    resources: [external.psp.createPayout]
    window: DAY
    limit: {USD: "100000"}
webhook:
  verify: stripe
  secret: ${secret:psp-webhook}
  event: "'psp.' + body.type"
  object: body.data.object
operations:
  getCharge:
    method: GET
    path: /charges/{id}
    keep: [id, amount, currency, customer, returned, error]
  createRefund:
    method: POST
    path: /refunds
    amount: input.amount
    currency: input.currency
    minorUnits: true
    # The rules above need these. The provider has them on the charge.
    unsent: [chargeAmount, currency, customer, returned]
    uniqueBy: input.ticket
    summary: "'Refund of ' + input.charge + ' to ' + input.customer"
    references: [input.ticket, input.charge, input.customer, output.id]
    providerId: output.id
    pendingWhen: output.status == 'pending'
    failedWhen: output.status == 'failed'
    resultFields: {id: "The refund's id, such as re_1", status: "Its status, such as succeeded"}
    lookup:
      operation: listRefunds
      input: "{'ticket': input.ticket}"
      matches: output.data.filter(r, r.ticket == input.ticket)
  listRefunds:
    method: GET
    path: /refunds
  listUnpaidStatements:
    method: GET
    path: /statements/unpaid
    keep: [data.id, error]
  getStatement:
    method: GET
    path: /statements/{id}
  createPayout:
    method: POST
    path: /payouts
    amount: input.amount
    currency: input.currency
    minorUnits: true
    # A statement has one payout at a time, whichever run asks. One that fails frees the statement.
    uniqueBy: input.statement
    summary: "'Payout of ' + input.statement + ' to ' + input.seller"
    references: [input.statement, input.seller, output.id]
    providerId: output.id
    pendingWhen: output.status == 'pending'
    failedWhen: output.status == 'failed'
    resultFields: {id: "The payout's id, such as po_1", status: "Its status, such as paid"}
    lookup:
      operation: listPayouts
      input: "{'statement': input.statement}"
      matches: output.data.filter(p, p.statement == input.statement)
  listPayouts:
    method: GET
    path: /payouts
