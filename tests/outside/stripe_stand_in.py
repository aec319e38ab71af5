"""localstripe, on loopback: `python stripe_stand_in.py PORT STATE_FILE`.

Its own `main` listens on every interface, and keeps its state in one fixed file. Its refunds always succeed and it
sends no event about them, so two controls are added here. localstripe itself builds, signs and sends the event.
"""

import pickle
import sys
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from localstripe.resources import Event, Refund, Store
from localstripe.server import app
from localstripe.webhooks import schedule_webhook

# A refund whose order begins like this is made, and then answered with 504.
LOST_ORDER = "lost-"


async def fail_refund(request: web.Request) -> web.Response:
    refund = Refund._api_retrieve(request.match_info["id"])
    refund.status = "failed"
    refund.failure_reason = "expired_or_canceled_card"
    schedule_webhook(Event("refund.failed", refund))
    return web.Response()


@web.middleware
async def lose_answers(request: web.Request, handler: Handler) -> web.StreamResponse:
    response = await handler(request)
    if (request.method, request.path) == ("POST", "/v1/refunds") and LOST_ORDER in await request.text():
        return web.Response(status=504)
    return response


if __name__ == "__main__":
    port, state = int(sys.argv[1]), Path(sys.argv[2])
    Store.dump_to_disk = lambda store: state.write_bytes(pickle.dumps(store))
    app.router.add_post("/_config/refunds/{id}/fail", fail_refund)
    app.middlewares.append(lose_answers)
    web.run_app(app, host="127.0.0.1", port=port)
