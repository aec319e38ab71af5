# An agent for the shop in examples/refunds. Apply that first, and point `model` at a server of yours.
kind: Agent
name: triage
description: Decides whether a refund is due, and makes it if so.
instructions: Decide whether the refund is due, and make it if so. Say what you did in one sentence.
model: {location: LOCAL, api: openai, url: "http://127.0.0.1:11434/v1", name: qwen3}
tools: [refund, refunded-total]
skills: [refund-rules]
sessions: true
memory: PER_SUBJECT
# Whatever the model is talked into, this layer holds it.
policies:
  - {name: ledger, effect: ALLOW, actions: [SELECT, INSERT], resources: [financial.Balance, financial.Transaction]}
  - name: large-refunds
    effect: REQUIRE_APPROVAL
    actions: [INSERT]
    resources: [financial.Transaction]
    assertions: {large: "context.document.amount > 50"}
budgets:
  - {name: daily, resources: [financial.Transaction], window: DAY, limit: {USD: "500"}}
---
kind: Skill
name: refund-rules
file: refund-rules/SKILL.md
