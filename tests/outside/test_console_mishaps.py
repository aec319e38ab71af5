"""The console in ordinary life: double clicks, lapsed sign-ins, several tabs, and pages that must not mislead."""

import json
import re

import httpx2
from playwright.sync_api import expect

from browsing import issuer_for, log_in_at_issuer, look, work
from processes import remit, wait_until

TASKS = """
kind: Tool
name: slow-refund
policies: [{effect: ALLOW, actions: [SELECT, INSERT], resources: [financial]}, {effect: REQUIRE_APPROVAL,
  actions: [INVOKE], resources: [actions.Action.refund]}]
script: "export default (input, remit) => remit.call('refund', input)"
tools: [refund]
---
kind: McpServer
name: tasks
tools: [{name: slow-refund, mode: START}]
policies: [{effect: ALLOW, actions: [SELECT, INSERT], resources: [financial]}]
"""


def signed_in(console, path):
    console.page.goto(console.link)
    console.page.goto(f"{console.url}/console/{path}")
    return console.page


def apply(console, definitions):
    (console.dir / "change.yaml").write_text(definitions)
    remit(console.environment, "apply", console.dir / "change.yaml")


def tokens(console):
    return json.loads(remit(console.environment, "token", "list", "--json"))


def call(console, server, tool, arguments):
    arguments = arguments | {"intent": "The customer asked for it."}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    headers = {"Authorization": f"Bearer {console.environment['REMIT_TOKEN']}", "Remit-Session-Id": "ticket-1"}
    return httpx2.post(f"{console.url}/mcp/{server}", json=request, headers=headers, trust_env=False).json()


def test_the_servers_own_address_opens_the_console(console):
    page = signed_in(console, "")
    page.goto(console.url)
    expect(page.get_by_role("navigation", name="Sections")).to_be_visible()


def test_a_rerun_is_confirmed_on_a_page_of_its_own_that_links_to_earlier_ones(console):
    work(console)
    page = signed_in(console, "executions?q=A-1002")
    page.locator("tbody a").first.click()
    original = page.url
    page.get_by_role("button", name="Rerun").click()
    expect(page.locator("main button")).to_have_text(["Run it again"])
    page.get_by_role("button", name="Run it again").click()
    rerun = page.url

    page.goto(original)
    page.get_by_role("button", name="Rerun").click()
    look(page, "confirm-rerun")
    page.get_by_role("link", name="The rerun of").click()
    assert page.url == rerun


def test_the_confirmation_of_a_cancellation_stays_while_the_work_runs(console):
    apply(console, "{kind: Tool, name: busy, script: 'export default () => { for (;;) {} }'}")
    started = json.loads(remit(console.environment, "start", "busy", "--json"))
    page = signed_in(console, "")
    assert "refresh" in page.goto(f"{console.url}/console/executions/{started['executionId']}").headers
    with page.expect_navigation(url=re.compile("confirm")) as navigation:
        page.get_by_role("button", name="Cancel").click()
    assert "refresh" not in navigation.value.headers
    expect(page.get_by_role("button", name="Cancel the execution")).to_be_visible()


def test_a_reloaded_token_form_creates_one_token(console):
    work(console)
    page = signed_in(console, "tokens")
    page.get_by_label("Client").fill("support-bot")
    page.get_by_label("The agent").fill("Twice")
    page.get_by_role("button", name="Create the token").click()
    secret = page.get_by_label("The token, of scope").input_value()
    page.reload()
    expect(page.get_by_label("The token, of scope")).to_have_value(secret)
    assert [token["agent"] for token in tokens(console)].count("Twice") == 1


def test_a_second_click_where_disable_was_does_not_enable(console):
    work(console)
    page = signed_in(console, "actions/refund")
    box = page.get_by_role("button", name="Disable").bounding_box()
    for _ in range(2):
        with page.expect_navigation():
            page.mouse.click(box["x"] + box["width"] - 10, box["y"] + 10)
    expect(page.get_by_role("heading", name="Enable refund?")).to_be_visible()
    look(page, "confirm-enable")
    page.get_by_role("link", name="Leave it disabled").click()
    expect(page.locator(".title")).to_contain_text("Disabled")

    page.get_by_role("link", name="Version 1").click()
    expect(page.locator(".title")).to_contain_text("Active")
    expect(page.get_by_text("It is disabled")).to_have_count(0)


def test_an_old_version_shows_its_own_budgets(console):
    for limit in [1500, 2500000]:
        budget = f"{{name: cap, resources: ['*'], window: DAY, limit: {{USD: {limit}}}}}"
        apply(console, f"{{kind: McpServer, name: desk, budgets: [{budget}]}}")
    page = signed_in(console, "actions/desk")
    expect(page.locator(".gauge")).to_contain_text("of 2,500,000.00 USD")
    page.get_by_role("link", name="Version 1").click()
    expect(page.locator(".gauge")).to_contain_text("of 1,500.00 USD")


def test_approving_from_a_second_tab_is_no_error(console):
    approval = work(console)
    first = signed_in(console, "")
    second = first.context.new_page()
    for page in [first, second]:
        page.goto(approval)
    for page in [first, second]:
        page.get_by_role("button", name="Approve").click()
    expect(second.get_by_text("on record already")).to_be_visible()
    expect(second.get_by_role("alert")).to_have_count(0)


def test_a_note_outlasts_a_sign_in_that_has_lapsed(console):
    approval = work(console)
    page = signed_in(console, "")
    page.goto(approval)
    page.get_by_label("A note").fill("The sofa never came back.")
    page.context.clear_cookies()
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    look(page, "unsent-form")

    with page.context.expect_page() as opened:
        page.get_by_role("link", name="sign in again").click()
    opened.value.get_by_label("A full token").fill(console.environment["REMIT_TOKEN"])
    opened.value.get_by_role("button", name="Sign in").click()
    expect(opened.value.get_by_role("button", name="Reject")).to_be_visible()
    page.get_by_role("button", name="Send it again").click()
    expect(page.get_by_role("status")).to_contain_text("Rejected by admin")
    expect(page.get_by_role("status")).to_contain_text("The sofa never came back.")


def test_the_tokens_of_a_revoked_client_are_void(console):
    work(console)
    remit(console.environment, "client", "revoke", "support-bot")
    page = signed_in(console, "tokens")
    page.get_by_label("Find by name").fill("helpdesk")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody .badge")).to_have_text(["Void"])


def test_revoking_the_token_of_this_sign_in_is_warned_of(console):
    work(console)
    [own] = [token["id"] for token in tokens(console) if token["client"] == "admin"]
    page = signed_in(console, "tokens")
    page.get_by_role("row", name="Helpdesk").get_by_role("link", name="Revoke").click()
    expect(page.get_by_role("button", name="Revoke the token")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    page.go_back()
    page.get_by_role("row", name=own).get_by_role("link", name="Revoke").click()
    expect(page.get_by_role("alert")).to_contain_text(f"You are signed in with this token, {own}")
    look(page, "revoke-own-token")


def test_a_step_names_the_budget_that_refused_it(console):
    work(console)
    for order in ["B-1", "B-2", "B-3"]:
        call(console, "support", "refund", {"order": order, "amount": "90.00"})
    page = signed_in(console, "executions?q=B-3")
    page.locator("tbody a").first.click()
    expect(page.locator("#step-1 .chain .bad")).to_contain_text('the budget "daily"')


def test_a_task_is_in_the_story_with_its_own_status_and_a_replay_says_that_it_left_it_out(console):
    work(console)
    apply(console, TASKS)
    call(console, "tasks", "slow-refund", {"order": "C-1", "amount": "5.00"})
    wait_until(lambda: "slow-refund" in remit(console.environment, "approvals"), "the task to wait")
    page = signed_in(console, "session?id=ticket-1")
    expect(page.locator(".deeds li").first).to_have_text(re.compile(r"Start slow-refund\s+Awaiting approval"))

    page.locator(".story .heading a").click()
    page.get_by_role("button", name="Replay").click()
    page.get_by_role("button", name="Replay it").click()
    expect(page.get_by_role("row", name="Run slow-refund")).to_contain_text("Not replayed")


def test_two_tabs_sign_in_at_once_and_signing_out_ends_both(console):
    approval = work(console)
    first = console.page
    context = first.context
    second = context.new_page()
    inbox = f"{console.url}/console/inbox"
    with issuer_for(console) as issuer:
        for page, url in [(first, approval), (second, inbox)]:
            page.goto(url)
            page.get_by_role("link", name="Continue with").click()
        log_in_at_issuer(first, "maria")
        first.wait_for_url(approval)
        earlier_cookies = context.cookies(inbox)
        second.locator("[name=login]").fill("maria")
        second.locator("[name=password]").fill("any")
        second.get_by_role("button", name="Sign-in").click()
        # The issuer has Maria's consent from the first tab.
        second.wait_for_url(inbox)

        second.get_by_role("button", name="Sign out").click()
        context.add_cookies(earlier_cookies)
        first.goto(inbox)
        first.get_by_role("link", name="Use another account").click()
        log_in_at_issuer(first, "omar")
        expect(first.locator(".visitor bdi")).to_have_attribute("title", f"{issuer}#omar")


def test_every_page_says_that_writes_are_paused_until_they_are_resumed(console):
    remit(console.environment, "pause", "--reason", "<b>Payouts</b> are not being booked.")
    page = signed_in(console, "")
    for path in ["payments", "inbox", "actions/none"]:
        page.goto(f"{console.url}/console/{path}")
        expect(page.locator(".paused q")).to_have_text("<b>Payouts</b> are not being booked.")
    look(page, "paused")
    remit(console.environment, "resume")
    page.reload()
    expect(page.locator(".paused")).to_have_count(0)
