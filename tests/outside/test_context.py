"""The official Python MCP client against the context server, with each scope."""

import asyncio
import json

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from processes import dev_server, remit, wait_until

READ = ["whoami", "query_memory", "get_preferences"]
TOOLS = {
    "invoke": ["whoami"],
    "read": READ,
    "propose": [*READ, "propose_action"],
    "subscribe": [*READ, "subscribe_signals"],
}
READS = {"query_memory": {"question": "note"}, "get_preferences": {"domain": "tone"}, "subscribe_signals": {}}


@pytest.fixture
def environment(tmp_path):
    with dev_server(tmp_path) as environment:
        for name in ["bob", "ann"]:
            everything = {"effect": "ALLOW", "actions": ["*"], "resources": ["*"]}
            (tmp_path / "c.yaml").write_text(
                json.dumps({"kind": "Client", "principal": name, "policies": [everything]})
            )
            remit(environment, "apply", tmp_path / "c.yaml")
            remit(environment, "memory", "add", f"A note of-{name}", "--for", name)
            remit(environment, "preferences", "set", "tone", json.dumps({"tone": f"of-{name}"}), "--for", name)
            remit(environment, "publish", "news", "--input", json.dumps(f"of-{name}"), "--for", name)
        yield environment


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("scope", TOOLS)
def test_a_scope_has_exactly_its_tools_and_its_own_context_until_it_is_revoked(environment, scope, mode):
    token = json.loads(remit(environment, "token", "create", "--client", "ann", "--scope", scope, "--json"))
    url = f"{environment['REMIT_URL']}/mcp"
    poll = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "subscribe_signals"}}
    signalled = {
        "Authorization": f"Bearer {remit(environment, 'token', 'create', '--client', 'ann', '--scope', 'api')}"
    }
    wait_until(lambda: "of-ann" in httpx2.post(url, json=poll, headers=signalled, trust_env=False).text, "the signal")

    async def be_the_agent():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {token['token']}"}, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            assert "Never repeat" in client.instructions
            assert [tool.name for tool in (await client.list_tools()).tools] == TOOLS[scope]
            for tool, arguments in READS.items():
                if tool not in TOOLS[scope]:
                    with pytest.raises(MCPError, match="has no tool"):
                        await client.call_tool(tool, arguments)
                    continue
                told = (await client.call_tool(tool, arguments)).content[0].text
                assert ("of-ann" in told, "of-bob" in told) == (True, False)
                assert (await client.call_tool(tool, arguments | {"subject": "bob"})).is_error
            assert (await client.call_tool("whoami", {})).structured_content["scope"] == scope

            remit(environment, "client", "revoke", "ann")
            assert (await client.call_tool("whoami", {})).is_error
            remit(environment, "token", "revoke", token["id"])
            with pytest.raises(MCPError):
                await client.call_tool("whoami", {})

    asyncio.run(be_the_agent())
