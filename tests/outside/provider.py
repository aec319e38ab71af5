"""A payment provider that refunds whatever it is asked to, as often as it is asked."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from processes import answering_json

DEFINITIONS = """
kind: Connection
name: psp
type: HTTP
url: PROVIDER_URL
operations:
  createRefund: {method: POST, path: /refunds, amount: input.amount, currency: "'USD'"}
---
kind: Tool
name: refund-order
description: Refund an order, in US dollars.
operation: psp.createRefund
inputSchema:
  type: object
  properties: {order: {type: string}, amount: {type: string}}
  required: [order, amount]
policies: [{name: refund, effect: ALLOW, actions: [INSERT], resources: [external.psp]}]
---
kind: McpServer
name: billing
tools: [refund-order]
policies: [{name: refund, effect: ALLOW, actions: [INSERT], resources: [external.psp]}]
---
kind: Client
principal: billing-bot
policies:
  - {name: use-billing, effect: ALLOW, actions: [INVOKE], resources: [actions.Action.billing]}
  - {name: refund, effect: ALLOW, actions: [INSERT], resources: [external.psp]}
"""


@dataclass
class Provider:
    url: str = ""
    # How long it takes to answer after it has made a refund.
    delay_seconds: float = 0
    # The orders for which it answers 402 and refunds nothing.
    declined: set[str] = field(default_factory=set)
    # The order of each refund that it has made, oldest first.
    refunded: list[str] = field(default_factory=list)

    def definitions(self) -> str:
        """Returns a connection to the provider, and a tool, a server and a client that refund through it."""
        return DEFINITIONS.replace("PROVIDER_URL", self.url)

    def refund(self, order: str) -> tuple[int, dict[str, Any]]:
        if order in self.declined:
            return 402, {"error": "declined"}
        self.refunded.append(order)
        refund_id = f"re_{len(self.refunded)}"
        time.sleep(self.delay_seconds)
        return 200, {"id": refund_id}


@contextmanager
def running_provider() -> Iterator[Provider]:
    provider = Provider()
    with answering_json(lambda _path, request: provider.refund(request["order"])) as provider.url:
        yield provider
