# Your own provider behind a daily cap and a manager's approval. docs/own-provider.md has the commands.
# Change the values under the eight numbered comments. Every name can stay as it is.
kind: Tool
name: pay
description: Make a payment.
operation: provider.pay
inputSchema:
  type: object
  # 1. The fields that your provider takes, which are sent as JSON. Give a nested object its own
  #    `additionalProperties: false`.
  properties:
    order: {type: string}
    amount: {type: string, description: "Such as 19.99."}
    currency: {type: string}
  required: [order, amount, currency]
  additionalProperties: false
policies:
  - {name: pay, effect: ALLOW, actions: [INSERT, UPDATE], resources: [external.provider.pay]}
---
kind: Connection
name: provider
type: HTTP
# 2. Your provider's address. It must be https, unless it is on your own machine.
url: http://127.0.0.1:4545
# 3. The header that carries your key. Keep ${secret:provider-key}, and do not paste the key here.
headers: {Authorization: "Bearer ${secret:provider-key}"}
operations:
  pay:
    # 4. The POST, PUT or PATCH that pays. Writing {order} in the path moves that field there.
    method: POST
    path: /v1/refunds
    # 5. Where the amount and the currency are, such as input.total.value. The amount may be a number or
    #    text. Set minorUnits to true only if it is in the currency's smallest unit, such as cents.
    amount: input.amount
    currency: input.currency
    minorUnits: false
    # 6. The field that names what is paid. Each value is paid at most once, ever. Delete the line if
    #    one may be paid several times.
    uniqueBy: input.order
budgets:
  - name: daily
    resources: [external.provider.pay]
    window: DAY
    # 7. The daily cap, in whole units (dollars, not cents) even with minorUnits. Other currencies are refused.
    limit: {USD: "500"}
policies:
  - name: manager-approves-large
    description: A large payment needs a manager.
    effect: REQUIRE_APPROVAL
    actions: [INSERT, UPDATE]
    resources: [external.provider.pay]
    # 8. The amount above which a manager must approve, also in whole units. Change only the number.
    assertions: {large: "context.document.amount > 100"}
# Nothing below needs a change.
---
kind: McpServer
name: payments
tools: [pay]
policies:
  - {name: pay, effect: ALLOW, actions: [INSERT, UPDATE], resources: [external.provider.pay]}
---
kind: Client
principal: agent
policies:
  - {name: use-payments, effect: ALLOW, actions: [INVOKE], resources: [actions.Action.payments]}
  - {name: pay, effect: ALLOW, actions: [INSERT, UPDATE], resources: [external.provider.pay]}
---
kind: Client
principal: manager
policies:
  - {name: decide, effect: ALLOW, actions: [SELECT, UPDATE], resources: [actions.Approval]}
