kind: Test
name: a large payment waits for the manager
upstreams:
  provider.pay: {status: 200, body: {id: pay_1}}
steps:
  - as: agent
    call: {server: payments, tool: pay, input: {order: A-1, amount: "100.01", currency: USD}}
    expect: {status: AWAITING_APPROVAL, sent: {provider.pay: 0}}
  - as: manager
    approve: last
    expect: {status: SUCCEEDED, sent: {provider.pay: 1}}
---
kind: Test
name: payments stop at the daily cap
upstreams:
  provider.pay: {status: 200, body: {id: pay_1}}
steps:
  - as: agent
    call: {server: payments, tool: pay, input: {order: A-1, amount: "500.00", currency: USD}}
  - as: manager
    approve: last
    expect: {status: SUCCEEDED}
  - as: agent
    call: {server: payments, tool: pay, input: {order: A-2, amount: "0.01", currency: USD}}
    expect: {error: budget_exceeded}
