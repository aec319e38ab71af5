"""A small MCP client, for the tutorials. It makes the call that a model would, and prints the result.

Usage: python3 agent.py TOOL ARGUMENTS_AS_JSON, with MCP_URL and MCP_TOKEN set.
"""

import json
import os
import sys
import time
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener

PROTOCOL_VERSION = "2025-11-25"


def send(message: dict[str, object]) -> Any:
    """Sends one JSON-RPC message, and gives its result. It ends the program if there is an error."""
    headers = {
        "Authorization": f"Bearer {os.environ['MCP_TOKEN']}",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": PROTOCOL_VERSION,
    }
    request = Request(os.environ["MCP_URL"], json.dumps({"jsonrpc": "2.0", **message}).encode(), headers)
    try:
        # A proxy could not reach a server on this machine.
        with build_opener(ProxyHandler({})).open(request) as response:
            reply = json.loads(response.read() or "{}")
    except HTTPError as error:
        sys.exit(f"HTTP {error.code}: {error.read().decode()}")
    except URLError as error:
        sys.exit(f"Cannot reach {request.full_url}: {error.reason}. Is `remit dev` running?")
    if "error" in reply:
        sys.exit(json.dumps(reply["error"], indent=2))
    return reply.get("result")


if len(sys.argv) != 3 or not os.environ.get("MCP_URL") or not os.environ.get("MCP_TOKEN"):
    sys.exit(__doc__)
try:
    call = {"name": sys.argv[1], "arguments": json.loads(sys.argv[2])}
except ValueError as error:
    sys.exit(f"The arguments are not JSON: {error}")

greeting = {"protocolVersion": PROTOCOL_VERSION, "capabilities": {}, "clientInfo": {"name": "tutorial", "version": "1"}}
send({"id": 1, "method": "initialize", "params": greeting})
send({"method": "notifications/initialized"})
# `check_status` gives a pending answer until the work has ended, so it is asked again for ten seconds.
for request_id in range(2, 22):
    result = send({"id": request_id, "method": "tools/call", "params": call})
    answer = result.get("structuredContent", result["content"])
    is_pending = "executionId" in answer and "status" in answer
    if not (call["name"] == "check_status" and is_pending):
        break
    time.sleep(0.5)
print(json.dumps(answer, indent=2))
