import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# As in the command: at its usual pace the collector takes a fifth of the suite's time.
gc.set_threshold(1_000_000)

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


def pytest_itemcollected(item):
    if "browser" in item.fixturenames:
        item.add_marker("browser")


def absent(reason):
    if os.environ.get("WORKBENCH_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    """The public captures and upstream's outputs on them."""
    if not SHARED_DATA.is_dir():
        absent("the public captures are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def known(shared):
    """Small inputs whose right answers stand in a README beside them."""
    return shared.parent / "cases"


@pytest.fixture
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or absent("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


@pytest.fixture
def open_offline(browser):
    """Opens a page with every request blocked; gives the page and a live list of what went wrong."""

    def open_page(path):
        problems = []
        page = browser.new_page(viewport={"width": 1280, "height": 1400})

        def block(route):
            if route.request.url == path.as_uri():
                route.continue_()
            else:
                problems.append(route.request.url)
                route.abort()

        page.route("**/*", block)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: problems.append(line.text) if line.type == "error" else None)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        return page, problems

    return open_page


@pytest.fixture
def cli(capsys):
    """Runs the command in this process; gives its exit code, output and error output."""
    from workbench.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return stop.value.code or 0, captured.out, captured.err

    return run
