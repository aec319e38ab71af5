# Refunds through Stripe, or anything shaped like it. docs/connections.md walks through this file,
# and docs/webhooks.md through its webhook.
kind: Connection
name: stripe
type: HTTP
url: https://api.stripe.com
headers: {Authorization: "Bearer ${secret:stripe-key}"}
idempotencyHeader: Idempotency-Key
timeout: 10s
# Stripe counts these currencies otherwise than ISO 4217 does: 500 is 5 ISK, 500 MGA and 5 UGX.
currencyExponents: {ISK: 2, MGA: 0, UGX: 2}
# These rules hold on every route to Stripe: a server, the API, a schedule, a rerun or a proposal.
policies:
  - name: manager-above-100
    effect: REQUIRE_APPROVAL
    actions: [INSERT]
    resources: [external.stripe.createRefund]
    assertions: {large: "context.document.amount > 100"}
budgets:
  - name: daily
    resources: [external.stripe.createRefund]
    window: DAY
    # Any other currency is refused. If you add one, give it a threshold of its own in the rule above.
    limit: {USD: "500"}
    per: context.auth.subject
# Have Stripe send refund.updated and refund.failed to /webhooks/stripe. A refund can fail days after it succeeded.
webhook:
  verify: stripe
  secret: ${secret:stripe-webhook}
  id: body.id
  event: "'stripe.' + body.type"
  object: body.data.object
  keep:
    - id
    - type
    - created
    - data.object.id
    - data.object.amount
    - data.object.charge
    - data.object.currency
    - data.object.status
    - data.object.failure_reason
    - data.object.metadata.order
operations:
  getCharge:
    method: GET
    path: /v1/charges/{id}
    # A customer's email or address can be in many fields, even in the metadata. Only these are recorded.
    keep: [id, amount, amount_refunded, currency, disputed, metadata.order, error.type, error.code, error.message]
  listRefunds:
    method: GET
    path: /v1/refunds
    keep: [data.id, data.amount, data.charge, data.currency, data.status, data.failure_reason, data.metadata.order]
  createRefund:
    method: POST
    path: /v1/refunds
    encoding: form
    amount: input.amount
    minorUnits: true
    currency: input.currency
    # Stripe takes the currency from the charge. Policies and budgets need it here.
    unsent: [currency]
    uniqueBy: input.metadata.order
    references: [input.charge, input.metadata.order, output.id]
    summary: "'Refund of order ' + input.metadata.order"
    providerId: output.id
    pendingWhen: output.status in ['pending', 'requires_action']
    failedWhen: output.status in ['failed', 'canceled']
    # Under one of its own approval rules Stripe answers 403, and makes the refund once it is approved.
    unknownWhen: status == 403 && has(output.error.code) && output.error.code == 'approval_required'
    resultFields: {id: "The refund's id, such as re_123", status: "Its status, such as succeeded"}
    lookup:
      operation: listRefunds
      input: "{'charge': input.charge, 'limit': 100}"
      # A refund that was made in the dashboard has no order.
      matches: >-
        output.data.filter(r, has(r.metadata.order) && r.metadata.order == input.metadata.order && r.amount == input.amount)
    keep: [id, amount, charge, currency, status, failure_reason, error.type, error.code, error.message]
---
kind: Tool
name: refund-charge
description: Refund a charge, in whole or in part. An order can be refunded once.
inputSchema:
  type: object
  properties:
    charge: {type: string, description: "The charge's id, such as ch_123."}
    amount: {type: integer, minimum: 1, description: "In the currency's smallest unit: 1999 is 19.99 USD."}
  required: [charge, amount]
  additionalProperties: false
scriptFile: refund-charge.js
references: [input.charge]
policies:
  - {name: read-charge, effect: ALLOW, actions: [SELECT], resources: [external.stripe.getCharge]}
  - {name: refund, effect: ALLOW, actions: [INSERT], resources: [external.stripe.createRefund]}
---
kind: McpServer
name: billing
description: Refunds of card payments.
tools: [refund-charge]
policies:
  - {name: stripe, effect: ALLOW, actions: [SELECT, INSERT], resources: ["external.stripe.*"]}
---
kind: Client
principal: billing-bot
policies:
  - {name: use-billing, effect: ALLOW, actions: [INVOKE], resources: [actions.Action.billing]}
  - {name: stripe, effect: ALLOW, actions: [SELECT, INSERT], resources: ["external.stripe.*"]}
---
kind: Client
principal: manager
policies:
  - {name: decide, effect: ALLOW, actions: [SELECT, UPDATE], resources: [actions.Approval]}
  - {name: audit, effect: ALLOW, actions: [SELECT], resources: [actions.Execution, actions.Action.billing]}
  # For work that goes on as the manager's, once the credential that asked for it has expired.
  - {name: stripe, effect: ALLOW, actions: [SELECT, INSERT], resources: ["external.stripe.*"]}
