import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.deployment import ADMIN_TOKEN, Deployment

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def site(tmp_path_factory, scripted_provider):
    with Deployment(tmp_path_factory.mktemp("site"), scripted_provider) as deployment:
        deployment.server = deployment.serve()
        yield deployment


@pytest.fixture
def admin(site, provider):
    return site.driver(site.server)


# Playwright keeps an event loop running, which must be gone before any async test starts.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("the dashboard's tests need chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, site):
    """Open an address and sign in. A script error or a breach of the policy fails the test."""
    faults = []

    def visit(address="", token=ADMIN_TOKEN):
        page = contexts.enter_context(browser.new_context()).new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.goto(f"{site.server.url}/#{address}")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        return page

    with ExitStack() as contexts:
        yield visit
    assert faults == []
