# The money has moved by the time that it is posted, so no balance may refuse the posting.
kind: Account
code: provider-balance
normalBalance: DEBIT
allowNegative: true
---
kind: Account
code: paid-to-sellers
normalBalance: DEBIT
---
kind: Tool
name: pay-sellers
description: Start a payout for each unpaid statement.
schedules:
  - {cron: "0 2 * * *"}
tools: [pay-seller]
scriptFile: pay-sellers.js
# The payouts that it starts pass through this layer too.
policies:
  - name: read-statements
    effect: ALLOW
    actions: [SELECT]
    resources: [external.psp.listUnpaidStatements, external.psp.getStatement]
  - {name: pay, effect: ALLOW, actions: [INSERT], resources: [external.psp.createPayout, financial.Transaction]}
---
kind: Tool
name: pay-seller
description: Pay one statement, and post the payout.
inputSchema:
  type: object
  properties:
    statement: {type: string, description: "The statement's id, such as st_1."}
  required: [statement]
  additionalProperties: false
scriptFile: pay-seller.js
references: [input.statement]
policies:
  - {name: read-statement, effect: ALLOW, actions: [SELECT], resources: [external.psp.getStatement]}
  - {name: pay, effect: ALLOW, actions: [INSERT], resources: [external.psp.createPayout, financial.Transaction]}
---
kind: Tool
name: reverse-payout
description: Void the posting of a payout that has failed.
triggers:
  - event: remit.payment.failed
    when: event.data.resource == 'external.psp.createPayout'
scriptFile: reverse-payout.js
policies:
  - {name: hear-failures, effect: ALLOW, actions: [SELECT], resources: [actions.Execution]}
  - {name: void, effect: ALLOW, actions: [DELETE], resources: [financial.Transaction]}
