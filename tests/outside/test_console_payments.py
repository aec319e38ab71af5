"""A manager's questions about payments, in the console."""

import pytest
from playwright.sync_api import expect

from browsing import WORK_MILLISECONDS, look, work
from processes import remit


@pytest.fixture
def page(console):
    work(console)
    console.page.goto(console.link)
    console.page.get_by_role("link", name="Payments", exact=True).click()
    return console.page


def search(page, term):
    page.get_by_role("searchbox").fill(term)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_the_list_has_every_payment_and_its_totals_count_what_moved(page, console):
    remit(console.environment, "invoke", "record-sale", "--input", '{"amount": "12000.00"}')
    page.reload()
    statuses = ["Settled", "Awaiting approval", "Unknown", "Denied", "Settled", "Settled"]
    expect(page.locator("tbody .badge")).to_have_text(statuses)
    expect(page.locator(".totals strong")).to_have_text(["12,525.00 USD"])
    look(page, "payments")

    page.get_by_text("Filters").click()
    page.get_by_label("Who").fill("support-bot")
    page.get_by_role("button", name="Apply").click()
    page.get_by_role("link", name="Oldest").click()
    expect(page.locator("td.amount")).to_have_text(["25.00 USD", "450.00 USD", "12.50 USD", "150.00 USD"])
    expect(page.locator(".totals strong")).to_have_text(["25.00 USD"])


def test_an_order_is_found_however_it_was_pasted(page):
    for term in ["A-1001", "a-1001", " #A-1001 ", "\u201cA-1001\u201d", "A-\u200b1001\u00a0"]:
        search(page, term)
        expect(page.locator("td.amount")).to_have_text(["25.00 USD"])
    search(page, "A-100")
    expect(page.get_by_text("No payment that you may read matches")).to_be_visible()


def test_a_payment_leads_to_its_approval_and_keeps_the_history_of_it(page):
    search(page, "A-1003")
    page.locator("tbody a").click()
    payment = page.url
    expect(page.get_by_text("No money has moved")).to_be_visible()
    page.get_by_role("link", name="Open it in the inbox").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("dd .badge")).to_have_text("Succeeded", timeout=WORK_MILLISECONDS)

    page.get_by_role("link", name="Payments", exact=True).click()
    search(page, payment.rsplit("/", 1)[1])
    expect(page.locator("tbody .badge")).to_have_text(["Awaiting approval", "Queued", "Settled"])
    look(page, "payment")
    page.get_by_role("link", name="refund, step").click()
    page.get_by_role("link", name="Its payment").click()
    assert page.url == payment


def test_an_approver_sees_what_was_already_paid_for_the_same_order(page, console):
    remit(console.environment, "invoke", "refund", "--input", '{"order": "A-1003", "amount": "40.00"}')
    page.get_by_role("link", name="Inbox").click()
    page.get_by_role("row", name="150.00 USD").get_by_role("link", name="Post to the ledger").click()
    expect(page.locator("td.amount")).to_have_text(["40.00 USD"])
    expect(page.locator("tbody .badge")).to_have_text(["Settled"])
    look(page, "approval-with-earlier-payment")
