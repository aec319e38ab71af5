"""`remit demo --serve`, as a newcomer meets it."""

import re

from playwright.sync_api import expect

from browsing import look
from processes import REMIT, free_port, is_listening, serving, wait_until, without_outside_settings

PHONE = {"width": 375, "height": 720}
# Apple's guidelines ask for 44 pixels, and buttons, fields and navigation must be that tall.
CONTROLS = "button, .button, nav a, summary, select, input:not([type=hidden], [type=radio])"
CONTROL_PIXELS = 44
# WCAG 2.2 asks for 24 pixels, so every target must be that wide, and the link of a row or a figure that tall.
ROW_LINKS = ".lead > a, a.figure, .counts a, .chart a"
ROW_LINK_PIXELS = 24
SMALLER_THAN = """(elements, least) => elements
    .filter(element => element.checkVisibility())
    .map(element => [element, element.getBoundingClientRect()])
    .filter(([, box]) => Math.round(box.height) < least || Math.round(box.width) < 24)
    .map(([element, box]) => `${box.width} by ${box.height}: ${element.outerHTML.slice(0, 120)}`)"""
SECTIONS = ["Overview", "Inbox", "Payments", "Executions", "Budgets", "Actions", "Clients", "Tokens"]


def phone_faults(page):
    """Returns what makes a page hard to use on a phone: sideways scrolling, and targets that are too small."""
    page.wait_for_load_state()
    faults = page.locator(CONTROLS).evaluate_all(SMALLER_THAN, CONTROL_PIXELS)
    faults += page.locator(ROW_LINKS).evaluate_all(SMALLER_THAN, ROW_LINK_PIXELS)
    if (width := page.evaluate("document.documentElement.scrollWidth")) > PHONE["width"]:
        faults.append(f"the page is {width} wide")
    return [f"{page.url}: {fault}" for fault in faults]


def tour_on_a_phone(page):
    """Opens each section and the first item in it, and returns the faults of all those pages."""
    page.set_viewport_size(PHONE)
    sections, faults = page.get_by_role("navigation", name="Sections").get_by_role("link"), []
    expect(sections).to_contain_text(SECTIONS)
    for name in SECTIONS:
        with page.expect_navigation():
            sections.filter(has_text=name).click()
        faults += phone_faults(page)
        with page.expect_navigation() as navigation:
            page.locator("main :is(.lead > a, h3 a, td .button)").first.click()
        assert navigation.value.ok, page.url
        faults += phone_faults(page)
    return faults


def test_the_demo_serves_a_week_that_fits_a_phone_and_deletes_it_when_stopped(browser, tmp_path):
    port, log, scratch = free_port(), tmp_path / "log", tmp_path / "scratch"
    scratch.mkdir()
    environment = without_outside_settings() | {"TMPDIR": str(scratch)}

    with serving([REMIT, "demo", "--serve", "--port", str(port)], port, environment, log):
        wait_until(lambda: "Ctrl-C" in log.read_text() or not is_listening(port), "the week to pass", seconds=600)
        links = dict(re.findall(rf"As (?:a|the) (\w+): +(http://127\.0\.0\.1:{port}/\S+)", log.read_text()))
        assert list(links) == ["manager", "admin"], log.read_text()
        assert list(scratch.glob("*/data/admin-token"))

        with browser.new_context() as context:
            page = context.new_page()
            page.goto(links["manager"])
            expect(page.locator(".visitor bdi")).to_have_text("Maria Okafor")
            expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
            expect(page.locator(".chart li")).to_have_count(7)
            expect(page.locator(".chart rect[height='100%']").first).to_be_visible()
            assert page.locator(".chart rect:not([height='0%'])").count() >= 5
            look(page, "demo-overview")

            page.get_by_role("link", name="Inbox").click()
            approvals = page.get_by_role("list", name="What waits").locator("li", has_text="approvals")
            expect(approvals.get_by_role("link")).to_have_text("120 approvals")
            expect(approvals.locator(".sum")).to_have_count(5)
            expect(approvals).to_contain_text(re.compile(r"\d,\d{3}\.\d\d USD"))
            approvals.get_by_role("link").click()
            page.set_viewport_size(PHONE)
            page.locator(".lead > a").first.click()
            expect(page.get_by_role("heading", name="Your decision")).to_be_visible()
            faults = phone_faults(page)

            page.goto(links["admin"])
            expect(page.locator(".visitor bdi")).to_have_text("admin")
            faults += tour_on_a_phone(page)

    assert not is_listening(port)
    assert list(scratch.iterdir()) == []
    assert faults == []
