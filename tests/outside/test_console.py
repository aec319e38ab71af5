"""The console in headless Chromium, against `remit dev`. With REMIT_SCREENSHOTS set, each page is saved there."""

import re

from playwright.sync_api import expect

from browsing import MARKUP, WORK_MILLISECONDS, issuer_for, log_in_at_issuer, look, work
from processes import remit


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
    press(page, "Executions")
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
    expect(page.get_by_role("row", name="Post to the ledger").locator(".amount")).to_have_text("150.00 USD")
    press(page, "Post to the ledger")
    assert page.url == passed_on
    expect(page.locator("blockquote")).to_have_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)
    page.get_by_label("A note").fill("The sofa came back.")
    press(page, "Approve 150.00 USD")
    # The page reloads itself until the work has ended.
    expect(page.locator("dd .badge")).to_have_text("Succeeded", timeout=WORK_MILLISECONDS)
    assert '"175.00"' in remit(console.environment, "invoke", "refunded-total")

    page.context.clear_cookies()
    page.goto(console.link)
    expect(page.get_by_role("alert")).to_contain_text("has been used")


def test_a_link_from_an_agent_leads_through_the_issuer_to_the_approval(console):
    page, passed_on = console.page, work(console)
    with issuer_for(console) as issuer:
        page.goto(passed_on)
        look(page, "sign-in-issuer")
        page.get_by_role("link", name="Continue with").click()
        log_in_at_issuer(page, "maria")
        page.get_by_role("button", name="Reject").click()
    expect(page.get_by_role("status")).to_contain_text(f"Rejected by Maria Okafor {issuer}#maria")
    assert "remit-" not in page.evaluate("document.cookie")


def test_every_page_is_accessible_and_fits_a_phone(console):
    page, sections = console.page, ["executions", "payments", "inbox", "actions", "clients", "budgets", "tokens"]

    def visit(name, path, *links):
        console.open(path)
        for link in links:
            page.locator("main").get_by_role("link", name=link).first.click()
        page.wait_for_load_state()
        look(page, name)

    visit("sign-in", "")
    page.goto(console.link)
    look(page, "empty-overview")
    for section in [*sections, "session?id=none", "actions/none"]:
        visit(f"empty-{re.match('[a-z/]+', section).group().replace('/', '-')}", section)
    work(console)
    visit("overview", "")
    visit("pause", "", "Pause writes")
    for section in sections:
        visit(section, section)
    visit("session", "executions?q=ticket-4711&status=FAILED", "Read it as a story")
    visit("denied", "executions?q=A-1002", "refund")
    visit("waiting", "executions?q=A-1003", "refund", "support")
    visit("approval", "inbox", "Post to the ledger")
    visit("unknown", "inbox", "Send payout")
    visit("action", "actions/support")
    console.propose("refund", {"order": "A-1004", "amount": "9.00"})
    visit("proposals", "inbox")
    visit("proposal", "inbox", "Run refund")
    console.open("executions?q=A-1002")
    page.locator("tbody a").first.click()
    page.get_by_role("button", name="Replay").click()
    look(page, "confirm-replay")
    page.get_by_role("button", name="Replay it").click()
    expect(page.get_by_role("heading", name="Beside the original")).to_be_visible()
    look(page, "replay")
    visit("client", "clients", "support-bot")
    visit("confirm-revoke-client", "clients", "support-bot", "Revoke")
    visit("budget", "budgets", "daily")
    visit("budget-payments", "budgets", "daily", "USD")
    console.open("tokens")
    page.get_by_label("Client").fill("support-bot")
    page.get_by_role("button", name="Create the token").click()
    expect(page.get_by_label("MCP client configuration")).to_have_value(re.compile("Bearer remit_"))
    look(page, "token")
