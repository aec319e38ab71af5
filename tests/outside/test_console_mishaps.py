"""The console in ordinary life: double clicks, lapsed sign-ins, several tabs, and pages that must not mislead."""

import re

from playwright.sync_api import expect

from browsing import WORK_MILLISECONDS, issuer_for, log_in_at_issuer, look, work
from processes import remit


def tokens(console):
    return console.run("token", "list")


def test_the_servers_own_address_opens_the_console(console):
    page = console.open_as_admin()
    page.goto(console.url)
    expect(page.get_by_role("navigation", name="Sections")).to_be_visible()
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")


def test_the_confirmation_of_a_cancellation_stays_while_the_work_runs(console):
    console.apply("{kind: Tool, name: busy, script: 'export default () => { for (;;) {} }'}")
    started = console.run("start", "busy")
    page = console.open_as_admin()
    assert "refresh" in page.goto(f"{console.url}/console/executions/{started['executionId']}").headers
    with page.expect_navigation(url=re.compile("confirm")) as navigation:
        page.get_by_role("button", name="Cancel").click()
    assert "refresh" not in navigation.value.headers
    expect(page.locator("meta[http-equiv=refresh]")).to_have_count(0)
    expect(page.get_by_role("button", name="Cancel the execution")).to_be_visible()


def test_a_reloaded_token_form_creates_one_token(console):
    work(console)
    page = console.open_as_admin("tokens")
    page.get_by_label("Client").fill("support-bot")
    page.get_by_label("The agent").fill("Twice")
    page.get_by_role("button", name="Create the token").click()
    secret = page.get_by_label("The token, of scope").input_value()
    page.reload()
    expect(page.get_by_label("The token, of scope")).to_have_value(secret)
    assert [token["agent"] for token in tokens(console)].count("Twice") == 1


def test_a_token_form_that_is_sent_twice_creates_one_token(console):
    work(console)
    page = console.open_as_admin("tokens")
    page.get_by_label("Client").fill("support-bot")
    page.get_by_label("The agent").fill("Twice")
    # A browser may merge the two clicks of a double click, so the second request is sent here.
    with page.expect_request(lambda request: request.method == "POST") as sent:
        page.get_by_role("button", name="Create the token").click()
    secret = page.get_by_label("The token, of scope").input_value()
    again = page.request.fetch(sent.value)
    assert again.ok
    assert secret in again.text()
    assert [token["agent"] for token in tokens(console)].count("Twice") == 1


def test_a_disable_form_that_is_sent_twice_leaves_the_action_disabled(console):
    work(console)
    first = console.open_as_admin("actions/refund")
    second = first.context.new_page()
    second.goto(first.url)
    for page in [first, second]:
        page.get_by_role("button", name="Disable").click()
        expect(page.locator(".title")).to_contain_text("Disabled")
    expect(second.get_by_role("link", name="Version")).to_have_text(["Version 2", "Version 1"])


def test_a_second_click_where_disable_was_does_not_enable(console):
    work(console)
    page = console.open_as_admin("actions/refund")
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
        console.apply(f"{{kind: McpServer, name: desk, budgets: [{budget}]}}")
    page = console.open_as_admin("actions/desk")
    expect(page.locator(".gauge")).to_contain_text("of 2,500,000.00 USD")
    page.get_by_role("link", name="Version 1").click()
    expect(page.locator(".gauge")).to_contain_text("of 1,500.00 USD")


def test_approving_from_a_second_tab_is_no_error(console):
    approval = work(console)
    first = console.open_as_admin()
    second = first.context.new_page()
    for page in [first, second]:
        page.goto(approval)
    for page in [first, second]:
        page.get_by_role("button", name="Approve").click()
    expect(second.get_by_text("on record already")).to_be_visible()
    expect(second.get_by_role("alert")).to_have_count(0)
    expect(first.get_by_role("status")).to_contain_text("The money has moved.", timeout=WORK_MILLISECONDS)
    first.reload()
    expect(first.get_by_role("status")).to_contain_text("Approved by admin")
    expect(first.get_by_role("alert")).to_have_count(0)


def test_a_note_outlasts_a_sign_in_that_has_lapsed(console):
    approval = work(console)
    page = console.open_as_admin()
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
    page = console.open_as_admin("tokens")
    page.get_by_label("Find by name").fill("helpdesk")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody .badge")).to_have_text(["Void"])


def test_revoking_the_token_of_this_sign_in_is_warned_of(console):
    work(console)
    [own] = [token["id"] for token in tokens(console) if token["client"] == "admin"]
    page = console.open_as_admin("tokens")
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
        console.call("support", "refund", {"order": order, "amount": "90.00"})
    page = console.open_as_admin("executions?q=B-3")
    page.locator("tbody a").first.click()
    expect(page.locator("#step-1 .chain .bad")).to_contain_text('the budget "daily"')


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
        expect(first.get_by_role("heading", level=1)).to_have_text("Sign in")
        first.get_by_role("link", name="Use another account").click()
        log_in_at_issuer(first, "omar")
        expect(first.locator(".visitor bdi")).to_have_attribute("title", f"{issuer}#omar")


def test_every_page_says_that_writes_are_paused_until_they_are_resumed(console):
    remit(console.environment, "pause", "--reason", "<b>Payouts</b> are not being booked.")
    page = console.open_as_admin()
    for path in ["payments", "inbox", "actions/none"]:
        page.goto(f"{console.url}/console/{path}")
        expect(page.locator(".paused q")).to_have_text("<b>Payouts</b> are not being booked.")
    look(page, "paused")
    remit(console.environment, "resume")
    page.reload()
    expect(page.locator(".paused")).to_have_count(0)
