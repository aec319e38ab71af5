kind: Tool
name: refund-order
description: Refund an order's charge, in whole or in part. A support ticket gets one refund.
inputSchema:
  type: object
  properties:
    ticket: {type: string, pattern: "^T-[1-9][0-9]*$", description: "The support ticket, such as T-1."}
    charge: {type: string, description: "The charge's id, such as ch_lamp."}
    amount: {type: integer, minimum: 1, description: "In cents: 1999 is 19.99 USD."}
  required: [ticket, charge, amount]
  additionalProperties: false
scriptFile: refund-order.js
policies:
  - {name: read-charge, effect: ALLOW, actions: [SELECT], resources: [external.psp.getCharge]}
  - {name: refund, effect: ALLOW, actions: [INSERT], resources: [external.psp.createRefund]}
