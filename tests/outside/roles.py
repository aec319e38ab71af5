"""A proxy between the functions and the emulator, which notes each call that the caller's role does not allow."""

import json
import re
import subprocess
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cache
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from samtranslator.yaml_helper import yaml_parse

from processes import ROOT, answering, relay

SERVICES = {"DynamoDB_20120810": "dynamodb", "AmazonSQS": "sqs", "secretsmanager": "secretsmanager"}


def actions_of(target: str, request: dict[str, Any]) -> dict[str, set[str]]:
    """Returns the request's actions as IAM names them, each with the partition keys of the items that it writes."""
    service, operation = target.split(".")
    writes = [(f"{kind}Item", body) for write in request.get("TransactItems", []) for kind, body in write.items()]
    if operation == "BatchWriteItem":
        writes = [(operation, write["DeleteRequest"]) for table in request["RequestItems"].values() for write in table]
    actions: dict[str, set[str]] = {}
    for name, body in writes or [(operation, request)]:
        partitions = actions.setdefault(f"{SERVICES[service]}:{name.removesuffix('Batch')}", set())
        if item := body.get("Item", body.get("Key")):
            partitions.add(item["pk"]["S"])
    return actions


def resource_of(request: dict[str, Any], outputs: Mapping[str, str]) -> str:
    """As the template names it, or for a secret the end of its ARN."""
    if "QueueUrl" in request:
        return "Queue.Arn" if request["QueueUrl"] == outputs["QueueUrl"] else request["QueueUrl"]
    if secret := request.get("SecretId", request.get("Name")):
        return f"{secret}-AbCdEf"
    return "${Table.Arn}/index/any" if "IndexName" in request else "Table.Arn"


def covers(written: Any, resource: str) -> bool:
    if isinstance(written, list):
        return any(covers(each, resource) for each in written)
    pattern = written.get("Fn::Sub") or written.get("Ref") or ".".join(written["Fn::GetAtt"])
    return fnmatchcase(resource, pattern.split(":secret:")[-1].replace("${AWS::StackName}", "remit"))


def covers_partitions(statement: Any, partitions: Collection[str]) -> bool:
    condition = statement.get("Condition", {}).get("ForAllValues:StringLike", {})
    patterns = condition.get("dynamodb:LeadingKeys", ["*"])
    return all(any(fnmatchcase(partition, pattern) for pattern in patterns) for partition in partitions)


@cache
def statements_of(function: str) -> list[Any]:
    resources = yaml_parse((ROOT / "template.yaml").read_text())["Resources"]
    role = resources[f"{function.title()}Function"]["Properties"]["Role"]["Fn::GetAtt"][0]
    policies = (resources[each["Ref"]] for each in resources[role]["Properties"]["ManagedPolicyArns"])
    return [each for policy in policies for each in policy["Properties"]["PolicyDocument"]["Statement"]]


def allows(function: str, action: str, resource: str, partitions: Collection[str] = ()) -> bool:
    """Returns whether one statement of the function's role covers the action on all of these partitions."""
    return any(
        action in each["Action"] and covers(each["Resource"], resource) and covers_partitions(each, partitions)
        for each in statements_of(function)
    )


@contextmanager
def watching(endpoint: str, outputs: Mapping[str, str], scratch: Path) -> Iterator[dict[str, str]]:
    """Gives the settings for `cargo lambda watch`. It fails at its end if a role lacks a call that was made."""
    calls: set[tuple[str, str, str, frozenset[str]]] = set()

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            function = re.findall(r"app/(\w+)", self.headers["x-amz-user-agent"])[0]
            request = json.loads(body)
            for action, partitions in actions_of(self.headers["x-amz-target"], request).items():
                calls.add((function, action, resource_of(request, outputs), frozenset(partitions)))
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
    refused = {call for call in calls if not allows(*call)}
    if refused or not calls:
        raise AssertionError(f"of {len(calls)} different calls, the roles do not allow: {refused}")
