"""The official Python and TypeScript MCP clients against `remit dev`."""

import asyncio
import json
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.extensions.skills.client import SkillsClientExtension

from processes import dev_server, open_shop, remit


@pytest.fixture
def shop(tmp_path):
    with dev_server(tmp_path) as environment:
        yield environment, f"{environment['REMIT_URL']}/mcp/support", open_shop(environment)


def assert_story(environment, seen, protocol_version):
    assert seen["tools"] == ["refund", "refunded-total"]
    assert seen["allowed"]["structuredContent"] == {"transactionId": "refund-1"}
    assert seen["refused"]["isError"]
    assert 'denied in layer "support"' in seen["refused"]["content"][0]["text"]

    recorded = json.loads(remit(environment, "show", seen["allowed"]["_meta"]["remit/executionId"], "--json"))
    assert recorded["mcpRequest"]["intent"] == "It arrived broken."
    assert recorded["mcpRequest"]["protocolVersion"] == protocol_version
    assert json.loads(remit(environment, "invoke", "refunded-total", "--json"))["output"] == {"amount": "25.00"}


@pytest.mark.parametrize(("mode", "protocol_version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_python_client_lists_and_calls_tools(shop, mode, protocol_version):
    environment, url, token = shop

    async def be_the_agent():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            seen = {"tools": [tool.name for tool in (await client.list_tools()).tools]}
            for label, order, amount in [("allowed", "1", "25.00"), ("refused", "2", "250.00")]:
                arguments = {"order": order, "amount": amount, "intent": "It arrived broken."}
                seen[label] = (await client.call_tool("refund", arguments)).model_dump(by_alias=True)
            return seen

    assert_story(environment, asyncio.run(be_the_agent()), protocol_version)


def test_the_typescript_client_lists_and_calls_tools(shop):
    environment, url, token = shop
    agent = Path(__file__).with_name("agent.mjs")
    printed = subprocess.run(["node", agent, url, token], check=True, stdout=subprocess.PIPE, timeout=60).stdout
    assert_story(environment, json.loads(printed), "2025-11-25")


def test_the_python_client_verifies_a_skill(shop, tmp_path):
    environment, url, token = shop
    (tmp_path / "skill.yaml").write_text("""
{kind: Skill, name: rules, description: "When: it is due", instructions: "Within 30 days. ✓", files: {a b.md: More.}}
---
{kind: McpServer, name: support, skills: [rules]}
""")
    remit(environment, "apply", tmp_path / "skill.yaml")

    async def read_it():
        extension = SkillsClientExtension()
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http), extensions=[extension]) as client,
        ):
            skills = extension.bind(client)
            [skill] = (await skills.list_skills()).skills
            assert (await skills.get_skill(skill.uri)).skill == skill
            return [(await skills.read_file(skill, file.uri)).text for file in skill.resources]

    main, more = asyncio.run(read_it())
    assert (main.endswith("Within 30 days. ✓"), more) == (True, "More.")
