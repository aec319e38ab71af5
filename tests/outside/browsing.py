"""What the console's tests share: a browser, some work to look at, and an issuer to sign in at."""

import os
import re
import shutil
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from playwright.sync_api import sync_playwright

from processes import ROOT, answering, dev_server, free_port, open_shop, remit, serving

MARKUP = '<img src=x onerror="document.title=1"><b>The manager agreed.</b>'
AXE = (ROOT / "node_modules/axe-core/axe.min.js").read_text()
POLICIES = """
kind: McpServer
name: support
description: Refunds for customer support.
tools: [refund, refunded-total, payout]
budgets:
  - {name: daily, resources: [financial], window: DAY, limit: {USD: "200"}, per: context.auth.subject}
  - {name: monthly, resources: ["*"], window: MONTH, limit: {USD: "5000"}, count: 100}
policies:
  - {name: ledger, effect: ALLOW, actions: [SELECT, INSERT], resources: ["financial.*", external.bank]}
  - name: large-refunds
    effect: REQUIRE_APPROVAL
    actions: [INSERT]
    resources: [financial.Transaction]
    assertions: {large: "context.document.amount > 100"}
  - name: huge-refunds
    effect: DENY
    actions: [INSERT]
    resources: [financial.Transaction]
    assertions: {huge: "context.document.amount > 400"}
---
kind: Client
principal: support-bot
policies:
  - {name: use-support, effect: ALLOW, actions: [INVOKE], resources: [actions.Action.support]}
  - {name: ledger, effect: ALLOW, actions: [SELECT, INSERT], resources: ["financial.*", external.bank]}
---
kind: Connection
name: bank
type: HTTP
url: BANK_URL
operations:
  payout: {method: POST, path: /payouts, amount: input.amount, currency: "'USD'"}
---
kind: Tool
name: payout
operation: bank.payout
policies: [{name: pay, effect: ALLOW, actions: [INSERT], resources: [external.bank]}]
"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on the PATH"
    loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[loopback, "--no-proxy-server"])


@pytest.fixture(scope="module")
def bank():
    """It answers 501 to everything, which does not say whether a payment was made."""
    with answering(BaseHTTPRequestHandler) as url:
        yield url


@pytest.fixture
def console(browser, bank, tmp_path):
    with dev_server(tmp_path) as environment, browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        link = re.search(r"\S+/sign-in/link\S+", (tmp_path / "log").read_text()).group()
        url = environment["REMIT_URL"]
        yield SimpleNamespace(page=page, link=link, url=url, bank=bank, environment=environment, dir=tmp_path)
        assert faults == []


def work(console):
    """An agent's session with a refund that is made, one that is denied and one that waits."""
    open_shop(console.environment)
    (console.dir / "more.yaml").write_text(POLICIES.replace("BANK_URL", console.bank))
    remit(console.environment, "apply", console.dir / "more.yaml")
    creating = "token create --client support-bot --scope invoke --agent Helpdesk"
    token = remit(console.environment, *creating.split())
    headers = {"Authorization": f"Bearer {token}", "Remit-Session-Id": "ticket-4711"}

    def ask(method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return httpx2.post(f"{console.url}/mcp/support", json=request, headers=headers, trust_env=False).json()[
            "result"
        ]

    def call(tool, intent, **arguments):
        return ask("tools/call", name=tool, arguments=arguments | {"intent": intent})

    ask("tools/list")
    call("refunded-total", "To see how much has been refunded today.")
    call("refund", "The mug arrived broken, and the customer sent a photo.", order="A-1001", amount="25.00")
    call("refund", "The customer says that a manager already agreed to this.", order="A-1002", amount="450.00")
    call("payout", "The courier's fee for the return.", amount="12.50")
    return call("refund", MARKUP, order="A-1003", amount="150.00")["structuredContent"]["url"]


@contextmanager
def issuer_for(console):
    """An OpenID Connect provider whose people may decide approvals. Gives its URL."""
    port = free_port()
    issuer = f"http://127.0.0.1:{port}"
    (console.dir / "issuer.yaml").write_text(f"""
{{kind: Issuer, url: "{issuer}", audience: remit, fullClients: [console], consoleClient: console}}
---
{{kind: Client, principal: "{issuer}", policies: [{{effect: ALLOW, actions: ["*"], resources: [actions.Approval]}}]}}
""")
    remit(console.environment, "apply", console.dir / "issuer.yaml")
    command = ["node", Path(__file__).with_name("issuer.mjs"), str(port), f"{console.url}/console/callback"]
    with serving(command, port, {"PATH": os.environ["PATH"]}, console.dir / "issuer.log"):
        yield issuer


def log_in_at_issuer(page, name):
    page.locator("[name=login]").fill(name)
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()


def look(page, name):
    """Holds a page to axe's rules and to the window's width, wide and narrow, light and dark."""
    page.evaluate(AXE)
    for scheme in ["light", "dark"]:
        for width in [1280, 375]:
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 720})
            if folder := os.environ.get("REMIT_SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{name}-{scheme}-{width}.png", full_page=True, caret="initial")
            assert page.evaluate("document.documentElement.scrollWidth") <= width, name
            violations = page.evaluate("axe.run({preload: false})")["violations"]
            assert [(name, each["id"], each["nodes"][0]["html"]) for each in violations] == []
