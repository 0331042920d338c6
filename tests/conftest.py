"""Fixtures that go through the real kernel and the real sandbox, on files and servers of their own."""

import asyncio
import contextlib
import functools
import http.server
import itertools
import os
import shlex
import signal
import sys
import textwrap
import threading
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

import lockgate
from lockgate.testing import ScriptedModel
from lockgate.workers.drivers.proxy.authority import Authority

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")


def _fail_a_skip_in_ci(report):
    """A skip would hide a promise that went untested. Only namespaces are optional."""
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason != "this host refuses user namespaces":
            report.outcome, report.longrepr = "failed", f"a test may not be skipped in CI: {reason}"
    return report


# With a developer's own key, the built-in route would reach a real provider.
for _name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_"))]:
    del os.environ[_name]

# A suite that a script starts in the background ignores Ctrl-C, and so would every command that it tests.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


@pytest.fixture(autouse=True)
def _apart_from_the_user(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("xdg")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_")):
            monkeypatch.delenv(name)


@pytest.fixture
def folder(tmp_path):
    path = tmp_path.resolve() / "work"
    path.mkdir()
    return path


class Site:
    """A web server on loopback that remembers every request."""

    def __init__(self):
        self.pages = {}
        self.requests = []
        site = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def answer(self):
                self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
                site.requests.append(self)
                body, status, headers = site.pages.get(self.path.partition("?")[0], (b"no such page", 404, {}))
                body = body(self) if callable(body) else body
                body = body.encode() if isinstance(body, str) else body
                self.send_response(status)
                named = {name.lower(): value for name, value in headers.items()}
                for name, value in {"content-type": "text/html", **named}.items():
                    self.send_header(name, value)
                self.end_headers()
                with contextlib.suppress(OSError):
                    self.wfile.writelines([body] if isinstance(body, bytes) else body)

            do_GET = do_POST = do_PUT = do_DELETE = answer

            def log_message(self, *arguments):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def serve(self, path, body="", status=200, headers=None):
        """`body` is text, bytes, an iterable of bytes, or a function of the request that gives one."""
        self.pages[path] = (body, status, headers or {})
        return self.url + path

    @property
    def paths(self):
        return [request.path for request in self.requests]

    def close(self):
        self.server.shutdown()
        self.server.server_close()


@pytest.fixture
def site():
    with contextlib.closing(Site()) as server:
        yield server


@pytest.fixture
def other_site():
    with contextlib.closing(Site()) as server:
        yield server


@pytest.fixture
def secure(tmp_path, monkeypatch):
    """Puts a site on HTTPS, with a certificate for `host` that kernels started afterwards trust."""

    def secure(site, host="127.0.0.1"):
        authority, listener, accept = Authority(), site.server.socket, site.server.get_request
        (chain := tmp_path / "chain.pem").write_bytes(authority.issue([host]))
        context = authority.context_from(str(chain))
        site.server.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), listener.getsockname())
        site.url = f"https://{site.host}"
        (tmp_path / "trusted.crt").write_bytes(authority.certificate)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "trusted.crt"))

    return secure


@pytest.fixture
def policy_file(tmp_path):
    return tmp_path.resolve() / "policy.toml"


@pytest.fixture
def state(tmp_path):
    return tmp_path.resolve() / "state"


@pytest.fixture
async def start(policy_file, state):
    """Starts a kernel under the policy given as text, or under none."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(policy=None, path=policy_file):
            if policy is not None:
                path.write_text(textwrap.dedent(policy))
            return await stack.enter_async_context(lockgate.start(None if policy is None else path, state))

        yield start


@pytest.fixture
def start_hostile(start, tmp_path):
    """Like `start`. `parts` maps a confined module's name to source that is run at its end, and replaces things."""

    async def start_hostile(parts, policy=None):
        (folder := tmp_path / "hostile").mkdir(exist_ok=True)
        for module, source in parts.items():
            (folder / f"{module}.py").write_text(textwrap.dedent(source))
        command = shlex.join([sys.executable, "-E", "-P", str(Path(__file__).with_name("hostile.py")), str(folder)])
        (python := folder / "python").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        python.chmod(0o700)
        with mock.patch("sys.executable", str(python)):
            return await start(policy)

    return start_hostile


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    """Starting a kernel costs a second, and it reads its policy afresh at each decision, so tests share one."""
    home = tmp_path_factory.mktemp("shared").resolve()
    (home / "policy.toml").write_text("")
    started = lockgate.start(home / "policy.toml", home / "state")
    with asyncio.Runner() as runner:
        yield runner.run(started.__aenter__())
        runner.run(started.__aexit__(None, None, None))


@pytest.fixture
async def configure(_shared):
    """Puts the shared kernel under the policy given as text, and returns it. Use `start` for one of your own."""

    def configure(*parts):
        draft = Path(_shared.policy).with_suffix(".draft")
        draft.write_text("\n".join(textwrap.dedent(part) for part in parts))
        draft.replace(_shared.policy)
        return _shared

    yield configure
    for standing in await _shared.standing():
        await _shared.revoke(standing.id)


@pytest.fixture
def open_session(configure, folder, site, other_site):
    """Opens a session in `folder` under a policy in which that is writable and both sites are reachable.

    Top-level keys in `policy` must come before its tables, as in any TOML file.
    """

    async def open_session(policy="", grants=None, **options):
        usual = f"""
            [files.work]
            path = "{folder}"
            access = "write"
            [web]
            hosts = ["{site.host}", "{other_site.host}"]
        """
        return await configure(policy, usual).session(grants, folder=folder, **options)

    return open_session


@pytest.fixture
async def call(open_session, folder, site):
    return (await open_session(grants=[f"write:{folder}", f"web:{site.host}"])).call


@pytest.fixture
def write_plugin(tmp_path):
    """Saves a plugin's source, and returns the policy's table for it."""
    numbers = itertools.count()

    def write_plugin(source, name="mine"):
        path = tmp_path / f"plugin{next(numbers)}.py"
        path.write_text(textwrap.dedent(source))
        return f'\n[tools.{name}]\npath = "{path}"\n'

    return write_plugin


@pytest.fixture
def plugin(open_session, write_plugin, site):
    """Loads a plugin from source, with `folder` writable and `site` vouched, and gives a session's `call`."""

    async def plugin(source, policy=""):
        vouched = f'[hosts."{site.host}"]\nvouched = true'
        return (await open_session(textwrap.dedent(policy) + write_plugin(source) + vouched)).call

    return plugin


@functools.cache
def _model_key(number):
    """Tests reuse keys, since the shared kernel searches every byte for each key that it has ever had."""
    return f"sk-test-{os.urandom(12).hex()}"


@pytest.fixture
def model(tmp_path):
    """Starts a scripted model. `.route(name, api, clearance)` is its table in a policy, and `.key` its key."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def model(script, plans=None):
            scripted = stack.enter_context(ScriptedModel(script, plans))
            scripted.key = _model_key(next(numbers))
            key_file = tmp_path / f"key-{os.urandom(4).hex()}"
            key_file.write_text(scripted.key + "\n")
            scripted.route = lambda name="main", api="anthropic", clearance="internal": textwrap.dedent(f"""
                [models.{name}]
                api = "{api}"
                model = "scripted-{name}"
                base_url = "{scripted.url}/v1"
                key = {{ file = "{key_file}" }}
                clearance = "{clearance}"
            """)
            return scripted

        yield model
