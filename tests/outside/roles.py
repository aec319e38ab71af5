"""A proxy between the functions and the emulator, which notes each call that the caller's role does not allow."""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from samtranslator.yaml_helper import yaml_parse

from processes import ROOT, answering, relay

SERVICES = {"DynamoDB_20120810": "dynamodb", "AmazonSQS": "sqs", "secretsmanager": "secretsmanager"}


def actions_of(target: str, request: dict[str, Any]) -> set[str]:
    """As IAM names them."""
    service, operation = target.split(".")
    operations = {f"{kind}Item" for write in request.get("TransactItems", []) for kind in write} or {operation}
    return {f"{SERVICES[service]}:{each.removesuffix('Batch')}" for each in operations}


def granted(function: str) -> set[str]:
    resources = yaml_parse((ROOT / "template.yaml").read_text())["Resources"]
    role = resources[f"{function.title()}Function"]["Properties"]["Role"]["Fn::GetAtt"][0]
    policies = (resources[each["Ref"]] for each in resources[role]["Properties"]["ManagedPolicyArns"])
    statements = (each for policy in policies for each in policy["Properties"]["PolicyDocument"]["Statement"])
    return {action for statement in statements for action in statement["Action"]}


@contextmanager
def watching(endpoint: str, scratch: Path) -> Iterator[dict[str, str]]:
    """Gives the settings for `cargo lambda watch`. It fails at its end if a role lacks a call that was made."""
    calls: set[tuple[str, str]] = set()

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            function = re.findall(r"app/(\w+)", self.headers["x-amz-user-agent"])[0]
            calls.update((function, action) for action in actions_of(self.headers["x-amz-target"], json.loads(body)))
            relay(self, endpoint, dict(self.headers), body)

        def log_message(self, *_: object) -> None:
            pass

    # Cargo starts each function through this, so that its SDK names it.
    runner = scratch / "runner"
    runner.write_text('#!/bin/sh\nAWS_SDK_UA_APP_ID="${1##*/}" exec "$@"\n')
    runner.chmod(0o755)
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip().upper().replace("-", "_")
    with answering(Proxy) as url:
        yield {"AWS_ENDPOINT_URL": url, f"CARGO_TARGET_{host}_RUNNER": str(runner)}
    refused = {(function, action) for function, action in calls if action not in granted(function)}
    if refused or not calls:
        raise AssertionError(f"of {len(calls)} kinds of call, the roles do not allow: {refused}")
