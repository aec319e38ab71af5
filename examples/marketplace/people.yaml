# The stand-in signs anyone in. Put your own identity provider's URL in both places before you deploy.
kind: Issuer
url: http://127.0.0.1:4545/login
audience: remit
fullClients: [back-office]
---
# Everyone who signs in there. The connection says which group may approve which refund.
kind: Client
principal: http://127.0.0.1:4545/login
policies:
  - name: refund
    effect: ALLOW
    actions: [INVOKE]
    resources: [actions.Action.refund-order]
    assertions: {employee: "context.auth.claims.groups.exists(g, g in ['staff', 'leads', 'finance'])"}
  - {name: read-charge, effect: ALLOW, actions: [SELECT], resources: [external.psp.getCharge]}
  - {name: send-refund, effect: ALLOW, actions: [INSERT], resources: [external.psp.createRefund]}
  - name: decide
    effect: ALLOW
    actions: [SELECT, UPDATE]
    resources: [actions.Approval]
    assertions:
      approver: "context.auth.claims.groups.exists(g, g in ['leads', 'finance'])"
      # Saying that an unknown write was not made lets it be made again, so that is the admin's.
      approval: "context.document.kind == 'approval'"
  - name: own-work
    effect: ALLOW
    actions: [SELECT]
    resources: [actions.Execution]
    assertions: {own: "context.document.subject == context.auth.subject"}
