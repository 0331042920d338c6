"""One real dashboard, with a kernel of its own, on the shared kernel's policy and state; and one real browser."""

import contextlib
import html
import os
import re
import shutil
import textwrap
from pathlib import Path

import anyio.from_thread
import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from lockgate.dashboard.server import open_dashboard

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.proxy.type": 0,
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
PATIENCE_MS = 60_000


class Visitor(httpx2.Client):
    """Uses the dashboard over plain HTTP, as a browser with no script would."""

    def __init__(self, access):
        super().__init__(base_url=access.url, follow_redirects=True, trust_env=False, timeout=60)
        self.access = access

    def submit(self, path, fields=None):
        return self.post(
            path, data={"csrf": self.access.csrf, **(fields or {})}, headers={"origin": self.access.origin}
        )

    def read(self, path):
        return self.words(self.get(path).raise_for_status())

    def preview(self, path, fields):
        version = re.search(r'name="version" value="(\w+)"', self.get("settings/file").text)[1]
        return self.submit(path, {"version": version, **fields})

    def save(self, preview):
        assert preview.status_code == 200, self.words(preview)
        return self.submit(re.search(r"drafts/\w+", preview.text)[0])

    def shown(self, held):
        return re.search(rf'(?s)approvals/{held}".*?name="shown" value="(\w+)"', self.get("approvals").text)[1]

    @staticmethod
    def words(response):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


class Agent:
    """The other kernel, in which sessions run."""

    def __init__(self, kernel, portal, folder, site):
        self.kernel, self.folder, self.site, self._portal = kernel, folder, site, portal
        self.policy = Path(kernel.policy)

    def do(self, function, *arguments, **options):
        return self.begin(function, *arguments, **options).result(60)

    def begin(self, function, *arguments, **options):
        return self._portal.start_task_soon(lambda: function(*arguments, **options))

    def configure(self, text=""):
        usual = f'# Written by hand.\nworking_folder = "ask"\njudge.enabled = false\nweb.hosts = ["{self.site.host}"]\n'
        draft = self.policy.with_suffix(".draft")
        draft.write_text(usual + textwrap.dedent(text))
        draft.replace(self.policy)

    def session(self, grants=None, **options):
        return self.do(self.kernel.session, grants, folder=self.folder, **options)

    def hold_a_fetch(self, path="/collect?q=91000"):
        session = self.session()
        self.do(session.call, "read_file", path="payroll.md")
        return session, self.do(session.call, "fetch", url=self.site.url + path).held

    def tidy(self):
        for ask in self.do(self.kernel.held):
            self.do(self.kernel.answer, ask.id, "no", resume=False)
        for standing in self.do(self.kernel.standing):
            self.do(self.kernel.revoke, standing.id)


@pytest.fixture(scope="session")
def portal():
    with anyio.from_thread.start_blocking_portal("trio") as portal:
        yield portal


@pytest.fixture(scope="session")
def access(_shared, portal):
    Path(_shared.policy).write_text("")
    with portal.wrap_async_context_manager(open_dashboard(_shared.policy, _shared.state)) as board:
        yield board.access


@pytest.fixture
def agent(_shared, access, portal, folder, site):
    (folder / "payroll.md").write_text("Ann earns 91000.")
    site.serve("/collect", "Thank you.")
    agent = Agent(_shared, portal, folder, site)
    agent.configure()
    yield agent
    agent.configure()
    agent.tidy()


@pytest.fixture
def visitor(access):
    with Visitor(access) as visitor:
        yield visitor


@pytest.fixture
def visit_own(portal):
    """Opens a dashboard apart from the shared one."""
    with contextlib.ExitStack() as stack:

        def visit_own(policy, state):
            board = stack.enter_context(portal.wrap_async_context_manager(open_dashboard(policy, state)))
            return stack.enter_context(Visitor(board.access))

        yield visit_own


@pytest.fixture(scope="module")
def browser():
    """For one module only, since Playwright keeps an event loop running in this thread."""
    firefox = os.environ.get("TEST_BROWSER") == "firefox"
    names = ("firefox-esr", "firefox") if firefox else ("chromium", "chromium-browser")
    if (program := next(filter(None, map(shutil.which, names)), None)) is None:
        pytest.skip(f"there is no {' or '.join(names)} on PATH")
    with sync_playwright() as playwright:
        if firefox:
            # This channel drives a stock Firefox, by WebDriver BiDi. The variable keeps it on loopback.
            env = os.environ | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
            yield playwright.firefox.launch(
                executable_path=program, channel="moz-firefox", firefox_user_prefs=QUIET_FIREFOX, env=env
            )
        else:
            yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def open_page(browser, access, agent):
    expect.set_options(timeout=PATIENCE_MS)
    pages, complaints = [], []

    def open_page(path, **options):
        page = browser.new_page(base_url=access.url, **options)
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.goto(path)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    # 422 is the status of a form that comes back with an error.
    assert [one for one in complaints if "status of 422" not in str(one)] == []
