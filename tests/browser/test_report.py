"""The report, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import fail
from tests.live.components import need

HOSTILE = "</script><img src=x onerror=alert(1)><!--"
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
]


@pytest.fixture
def view(tmp_path):
    """Opens a runtime's report. No error, and no request but for the page, may follow."""
    with sync_playwright() as playwright:
        need(program := shutil.which("chromium"), "chromium")
        page = playwright.chromium.launch(executable_path=program, args=FLAGS).new_page()
        trouble, requests = [], []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: requests.append(request.url))

        def open_report(runtime):
            runtime.report(path := tmp_path / "run.html")
            runtime.close()
            page.goto(path.as_uri())
            expect(page.locator("#range")).not_to_be_empty(timeout=60_000)
            return page

        yield open_report
        assert (trouble, len(requests)) == ([], 1)


def test_a_click_leads_from_a_record_to_its_story_and_markup_stays_text(sqs, view):
    def handler(event, context):
        print(HOSTILE, "\x1b[2J")
        raise ValueError(HOSTILE)

    runtime, queue = sqs(handler, max_receives=2)
    queue.send(HOSTILE)
    runtime.run_until_idle()
    page = view(runtime)
    page.get_by_role("button", name="Queue #1").click()
    details = page.locator("#details")
    expect(details).to_contain_text(f"it failed: ValueError: {HOSTILE}")
    expect(details).to_contain_text("dead-lettered after 2 receives")
    details.get_by_role("button", name="attempt 2").click()
    expect(details).to_contain_text(f"{HOSTILE} \\x1b[2J")
    expect(page.locator("img")).to_have_count(0)


def test_it_works_by_keyboard_and_by_pointer(sqs, view):
    runtime, queue = sqs(fail, max_receives=3, duration=2)
    queue.send("x")
    runtime.run_until_idle()
    page = view(runtime)
    chart, heading = page.get_by_role("application"), page.locator("#details h2")
    chart.click(position={"x": 20, "y": 16})
    expect(heading).to_have_text("Mapping at 0 s")
    for key, time in (("ArrowRight", 30), ("End", 60), ("+", 60), ("Shift+ArrowLeft", 30)):
        chart.press(key)
        expect(heading).to_have_text(f"Mapping at {time} s")
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(heading).to_have_text("Queue #1")


def test_one_record_can_be_found_among_100_000(sqs, view):
    runtime, queue = sqs(duration=0.1)
    for number in range(100_000):
        queue.send(f"order {number}.")
    runtime.run_until_idle()
    page = view(runtime)
    expect(page.locator("#rows tr")).to_have_count(25)
    page.get_by_label("Find").fill("order 76543.")
    page.get_by_role("button", name="Queue #76544").click()
    expect(page.locator("#details")).to_contain_text("a batch of 10, which was full")


def test_an_empty_run(sqs, view):
    expect(view(sqs()[0]).locator("#range")).to_have_text("No record matches.")
