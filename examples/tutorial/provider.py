"""A stand-in for a payment provider, for the tutorials. openapi.json describes its API.

It makes every refund that it is asked for, so any cap or approval that you see is Remit's. It forgets
its refunds when it stops.
"""

import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

PORT = 4545
KEY = "practice-key"

refunds: list[object] = []
refunds_by_idempotency_key: dict[str, object] = {}


class Provider(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        """Lists the refunds, one to a line. It takes no key, so that you can look with curl."""
        self.reply(200, *refunds)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/v1/refunds":
            return self.reply(404, {"error": "the only operation is POST /v1/refunds"})
        if self.headers.get("Authorization") != f"Bearer {KEY}":
            return self.reply(401, {"error": "wrong API key"})
        try:
            request = json.loads(body)
            fields = {name: request[name] for name in ("order", "amount", "currency")}
        except (ValueError, KeyError, TypeError):
            return self.reply(400, {"error": "send JSON with order, amount and currency"})

        idempotency_key = self.headers.get("Idempotency-Key", "")
        refund = refunds_by_idempotency_key.get(idempotency_key)
        if refund is None:
            refund = {"id": f"re_{len(refunds) + 1}", **fields, "status": "succeeded"}
            refunds.append(refund)
            if idempotency_key:
                refunds_by_idempotency_key[idempotency_key] = refund
        self.reply(200, refund)

    def reply(self, status: int, *values: object) -> None:
        body = "".join(json.dumps(value) + "\n" for value in values).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


with HTTPServer(("127.0.0.1", PORT), Provider) as server, suppress(KeyboardInterrupt):
    print(f"The stand-in provider is at http://127.0.0.1:{PORT}", flush=True)
    server.serve_forever()
