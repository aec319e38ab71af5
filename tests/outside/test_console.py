"""The console in headless Chromium, against `remit dev`. With REMIT_SCREENSHOTS set, each page is saved there."""

import os
import re
import shutil
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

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


def press(page, name):
    """Tabs to a control, and presses Enter on it."""
    for _ in range(100):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.innerText").strip().startswith(name):
            with page.expect_navigation():
                page.keyboard.press("Enter")
            return
    raise AssertionError(f"the keyboard does not reach {name!r}")


def test_a_manager_finds_a_denied_step_and_approves_a_refund_by_keyboard(console):
    page, passed_on = console.page, work(console)
    page.goto(console.link)
    page.get_by_role("searchbox").fill("A-1002")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    press(page, "refund")
    step = page.locator("#step-1")
    expect(step.locator(".heading")).to_contain_text("Post to the ledger 450.00 USD Denied")
    verdicts = ["support-bot v2 Allowed by ledger", "support v2 Denied by huge-refunds", "refund v1 Allowed by post"]
    expect(step.locator(".chain li")).to_have_text(verdicts)

    press(page, "Inbox")
    press(page, "Post to the ledger 150.00 USD")
    assert page.url == passed_on
    expect(page.locator("blockquote")).to_have_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)
    page.get_by_label("A note").fill("The sofa came back.")
    press(page, "Approve 150.00 USD")
    # The page reloads itself until the work has ended.
    expect(page.locator("dd .badge")).to_have_text("Succeeded", timeout=30_000)
    assert '"175.00"' in remit(console.environment, "invoke", "refunded-total")

    page.context.clear_cookies()
    page.goto(console.link)
    expect(page.get_by_role("alert")).to_contain_text("has been used")


def test_a_link_from_an_agent_leads_through_the_issuer_to_the_approval(console):
    page, passed_on, port = console.page, work(console), free_port()
    issuer = f"http://127.0.0.1:{port}"
    (console.dir / "issuer.yaml").write_text(f"""
{{kind: Issuer, url: "{issuer}", audience: remit, fullClients: [console], consoleClient: console}}
---
{{kind: Client, principal: "{issuer}", policies: [{{effect: ALLOW, actions: ["*"], resources: [actions.Approval]}}]}}
""")
    remit(console.environment, "apply", console.dir / "issuer.yaml")
    command = ["node", Path(__file__).with_name("issuer.mjs"), str(port), f"{console.url}/console/callback"]
    with serving(command, port, {"PATH": os.environ["PATH"]}, console.dir / "issuer.log"):
        page.goto(passed_on)
        look(page, "sign-in-issuer")
        page.get_by_role("link", name="Continue with").click()
        page.locator("[name=login]").fill("maria")
        page.locator("[name=password]").fill("any")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
        page.get_by_role("button", name="Reject").click()
    expect(page.get_by_role("status")).to_contain_text(f"Rejected by Maria Okafor {issuer}#maria")
    assert "remit-" not in page.evaluate("document.cookie")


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


def test_every_page_is_accessible_and_fits_a_phone(console):
    page, sections = console.page, ["executions", "inbox", "actions", "clients", "budgets", "tokens"]

    def visit(name, path, *links):
        page.goto(f"{console.url}/console/{path}")
        for link in links:
            page.locator("main").get_by_role("link", name=link).first.click()
        page.wait_for_load_state()
        look(page, name)

    visit("sign-in", "")
    page.goto(console.link)
    for section in [*sections, "session?id=none", "actions/none"]:
        visit(f"empty-{re.match('[a-z/]+', section).group().replace('/', '-')}", section)
    work(console)
    for section in sections:
        visit(section, section)
    visit("session", "executions?q=ticket-4711&status=FAILED", "Read it as a story")
    visit("denied", "executions?q=A-1002", "refund")
    visit("waiting", "executions?q=A-1003", "refund", "support")
    visit("approval", "inbox", "Post to the ledger")
    visit("unknown", "inbox", "Send payout")
    visit("action", "actions/support")
    suggestion = {"type": "refund", "parameters": {"order": "A-1004", "amount": "9.00"}, "reasoning": "It came late."}
    params = {"name": "propose_action", "arguments": {"action": suggestion, "risk": "low", "reversible": True}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"Authorization": f"Bearer {console.environment['REMIT_TOKEN']}"}
    httpx2.post(f"{console.url}/mcp", json=request, headers=headers, trust_env=False)
    visit("proposals", "inbox")
    page.locator("tbody a").click()
    look(page, "proposal")
    page.goto(f"{console.url}/console/executions?q=A-1002")
    page.locator("tbody a").first.click()
    page.locator("summary", has_text="Replay").click()
    page.get_by_role("button", name="Replay it").click()
    expect(page.get_by_role("heading", name="Beside the original")).to_be_visible()
    look(page, "replay")
    visit("client", "clients", "support-bot")
    page.goto(f"{console.url}/console/tokens")
    page.get_by_label("Client").fill("support-bot")
    page.get_by_role("button", name="Create the token").click()
    expect(page.get_by_label("MCP client configuration")).to_have_value(re.compile("Bearer remit_"))
    look(page, "token")
