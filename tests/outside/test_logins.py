"""Logging in at a certified OpenID Connect provider, as an MCP client and to the console."""

import json
import subprocess
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from browsing import issuer_for, log_in_at_issuer
from processes import open_shop, remit


@pytest.mark.parametrize("manner", ["forthcoming", "reticent"])
def test_the_official_client_logs_in_from_the_servers_url_alone_and_makes_a_refund(console, manner):
    open_shop(console.environment)
    with issuer_for(console, manner) as issuer:
        console.apply(f"""
{{kind: Issuer, url: "{issuer}", scopes: [refunds]}}
---
kind: Client
principal: "{issuer}"
policies:
  - {{effect: ALLOW, actions: [INVOKE], resources: [actions.Action.support]}}
  - {{effect: ALLOW, actions: [SELECT, INSERT], resources: ["financial.*"]}}
""")
        command = ["node", Path(__file__).with_name("logging_in_agent.mjs"), f"{console.url}/mcp/support"]
        with subprocess.Popen(["timeout", "60", *command], stdout=subprocess.PIPE, text=True) as agent:
            console.page.goto(agent.stdout.readline())
            log_in_at_issuer(console.page, "maria")
            result = json.loads(agent.stdout.readline())
        metadata = httpx2.get(f"{console.url}/.well-known/oauth-protected-resource/mcp/support", trust_env=False)

    assert result["structuredContent"] == {"transactionId": "refund-1"}
    [payment] = json.loads(remit(console.environment, "payments", "--subject", f"{issuer}#maria", "--json"))
    assert (payment["amount"], payment["status"]) == ("25.00", "SETTLED")
    [advertised] = metadata.json()["authorization_servers"]
    assert advertised.startswith(console.url if manner == "reticent" else issuer)


def test_the_console_signs_in_as_a_confidential_client_and_shows_the_name_in_the_id_token(console):
    page = console.page
    with issuer_for(console) as issuer:
        console.apply(f"""
kind: Issuer
url: "{issuer}"
audience: remit
fullClients: [private-console]
consoleClient: private-console
consoleSecret: ${{secret:console}}
""")
        remit(console.environment, "secret", "set", "console", "--for", issuer, stdin="a secret: of+the console")

        page.goto(f"{console.url}/console/sign-in/issuer?url={issuer}")
        log_in_at_issuer(page, "maria")

        expect(page.get_by_role("banner")).to_contain_text("Maria Okafor")
