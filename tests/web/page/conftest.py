"""Headless browsers, and pages that fail their test on anything a browser complains about.

Every test runs in Chromium, and one that is marked `also_firefox` runs in Firefox as well.
"""

import fcntl
import os
import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import large_graph
from tests.support.lineage_page import load_events
from tests.support.serving import serving

PATIENCE_MS = 30_000
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
# Playwright's own profile turns off more: updates, Safe Browsing and the connectivity check.
_QUIET_FIREFOX = {
    "app.normandy.enabled": False,
    "app.update.auto": False,
    "browser.region.network.url": "",
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.dns.disabled": True,  # for whatever has no switch of its own
    "network.trr.mode": 5,  # no DNS over HTTPS
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}
_REPORT_VIOLATIONS = """
addEventListener("securitypolicyviolation", (event) =>
  console.error(`CSP violation: ${event.violatedDirective} blocked ${event.blockedURI}`));
"""


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("also_firefox"):
        metafunc.parametrize("browser_name", ["chromium", "firefox"])


def _installed(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"the page's tests need {names[0]} on PATH")
    return path


@pytest.fixture(scope="session")
def chromium():
    return _installed("chromium", "chromium-browser")


# Not for the session: Playwright keeps an event loop running, which breaks later asyncio tests.
@pytest.fixture(scope="module")
def playwright():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def browser(chromium, playwright):
    with playwright.chromium.launch(executable_path=chromium, args=_QUIET) as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox(playwright):
    """The system's own Firefox, which this channel drives over WebDriver BiDi."""
    with playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=_installed("firefox-esr", "firefox"),
        firefox_user_prefs=_QUIET_FIREFOX,
        # Without it, a release build ignores `services.settings.server`.
        env={**os.environ, "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},
    ) as browser:
        yield browser


@pytest.fixture
def browser_name():
    return "chromium"


@pytest.fixture(scope="session")
def large_state(chromium, tmp_path_factory):
    """The state of `large_graph`, built by the first test process that needs it. Serve a copy."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    built = shared / "large-graph"
    with (shared / "large-graph.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not built.exists():
            folder = tmp_path_factory.mktemp("building")
            load_events(folder, large_graph.events())
            folder.rename(built)
    return built / "state"


@pytest.fixture(scope="module")
def large_server(large_state, tmp_path_factory):
    """It serves the module's own copy, so a module may send it more events."""
    folder = tmp_path_factory.mktemp("large")
    shutil.copytree(large_state, folder / "state")
    with serving(folder) as server:
        yield server


class Complaints:
    def __init__(self):
        self._seen, self._expected = [], []

    def expect(self, failure):
        """Allows the console's line for a failed request: a status, or a `net::ERR_` name."""
        self._expected.append(re.compile(rf"Failed to load resource: .*(status of |::){failure}"))

    def watch(self, context):
        context.add_init_script(_REPORT_VIOLATIONS)
        context.on("console", self._on_console)
        context.on("weberror", lambda event: self._seen.append(f"page error: {event.error.stack}"))
        context.route(self._is_elsewhere, self._refuse)

    def unexpected(self):
        return [line for line in self._seen if not any(p.match(line) for p in self._expected)]

    def _on_console(self, message):
        if message.type == "error":
            self._seen.append(f"{message.text} ({message.location['url']})")

    @staticmethod
    def _is_elsewhere(url):
        return urlsplit(url).hostname not in ("127.0.0.1", "localhost")

    def _refuse(self, route):
        self._seen.append(f"request to another host: {route.request.url}")
        route.abort()


@pytest.fixture
def complaints():
    return Complaints()


@pytest.fixture
def new_page(request, browser_name, complaints):
    """Opens pages that share no storage. Its options are those of Playwright's `new_context`."""
    browser = request.getfixturevalue("firefox" if browser_name == "firefox" else "browser")
    contexts = []

    def open_page(**options):
        context = browser.new_context(**{"viewport": {"width": 1440, "height": 900}, **options})
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        complaints.watch(context)
        return context.new_page()

    yield open_page
    for context in contexts:
        context.close()
    assert not complaints.unexpected()


@pytest.fixture
def page(new_page):
    return new_page()
