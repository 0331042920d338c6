"""Schedules, through a real kernel and a real SMTP server. A scripted model stands in for the agent."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest
import trio

from lockgate import LockgateError
from lockgate.client.delivery import Delivery
from lockgate.serve import finishing
from lockgate.serve.finishing import Finisher
from lockgate.serve.host import Host
from lockgate.serve.notebook import Notebook
from lockgate.serve.schedules import keep_schedules, look
from lockgate.testing import Call, Fault, Turn
from tests.cli.conftest import cli  # noqa: F401
from tests.mail.fixtures import *  # noqa: F403

NOON = datetime(2026, 1, 5, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)
STALL = Fault(kind="stall")


async def until(condition):
    with trio.fail_after(90):
        while not condition():
            await trio.sleep(0.02)


class Serving:
    """The schedules of one `lockgate serve` after another, on the shared kernel, with the time given by the test."""

    def __init__(self, kernel, folder):
        self.kernel, self.folder, self.log = kernel, folder, []

    @contextlib.asynccontextmanager
    async def up(self):
        async def kernel():
            return self.kernel

        async with trio.open_nursery() as nursery:
            self.host = Host(kernel, self.folder, self.log.append, nursery)
            self.finisher = Finisher(self.host)
            await self.finisher.take_over()
            yield
            nursery.cancel_scope.cancel()

    async def look(self, hours):
        await look(self.finisher, self.host, NOON + hours * HOUR)

    async def run(self):
        await self.look(0)
        await self.look(1)

    async def idle(self):
        await until(lambda: not self.finisher.notebook.pages.begun)

    @property
    def session(self):
        return self.finisher.notebook.pages.marks["brief"].session

    async def reports(self):
        return [entry.detail["outcome"] async for entry in self.kernel.ledger(self.session, kind="report", detail=True)]


@pytest.fixture
def serving(configure, model, folder, tmp_path, _shared, monkeypatch):
    monkeypatch.setattr(_shared, "_while_resuming", contextlib.nullcontext)
    (folder / "plan.md").write_text("The budget is 480000.\n")
    served = Serving(_shared, tmp_path)

    def serving(script, policy="", grants=("read:.",), **keys):
        served.agent = served.agent if script is None else model(script)
        keys = {"task": "Brief me", "every": "1h", "folder": str(folder), "grants": grants, **keys}
        table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        work = f'[files.work]\npath = "{folder}"\naccess = "write"'
        configure("judge.enabled = false", policy, work, served.agent.route(), f"[schedules.brief]\n{table}")
        return served

    return serving


async def test_a_schedule_runs_when_it_is_due_with_its_own_grants_alone(serving, folder):
    calls = [Call("read_file", {"path": "plan.md"}), Call("write_file", {"path": "new.md", "content": "x"})]
    served = serving([Turn(calls=calls), "It is 480000."])
    async with served.up():
        for hours in (0, 0.9):
            await served.look(hours)
        assert served.session is None
        await served.look(1)
        await served.idle()
        await served.look(1.5)
        (report,) = await served.reports()
    assert (report["answer"], len(served.agent.requests)) == ("It is 480000.", 2)
    assert "480000" in served.agent.requests[1].tool_results[0] and not (folder / "new.md").exists()
    assert served.log == [f"brief: done, in session {served.session}"]


@pytest.mark.parametrize(("catch_up", "hours", "runs"), [(True, 50.5, 1), (False, 50.5, 0), (False, 50.01, 1)])
async def test_missed_runs_are_made_up_for_once(serving, catch_up, hours, runs):
    served = serving(lambda _: "Done.", catch_up=catch_up)
    async with served.up():
        await served.look(0)
    for _ in range(2):
        async with served.up():
            await served.look(hours)
            await served.idle()
    assert (len(served.agent.requests), served.finisher.notebook.pages.marks["brief"].due) == (runs, NOON + 51 * HOUR)


async def test_a_run_that_falls_due_during_the_last_waits_for_it(serving):
    release = threading.Event()
    served = serving(lambda _: release.wait(90) and "Done.")
    async with served.up():
        await served.run()
        first = served.session
        for hours in (2, 3):
            await served.look(hours)
        assert served.session == first
        release.set()
        for _ in range(3):
            await served.idle()
            await served.look(3.5)
    assert len(served.agent.requests) == 2 and served.session != first


@pytest.mark.parametrize("enabled", [True, False])
async def test_a_run_that_was_stopped_is_carried_on_unless_it_has_been_disabled(serving, folder, enabled):
    edit = Call("edit_file", {"path": "plan.md", "old": "480000", "new": "480000 and 1"})
    served = serving([Turn(calls=[edit]), STALL, "Edited."], grants=["write:."])
    async with served.up():
        await served.run()
        await until(lambda: len(served.agent.requests) == 2)
    session = served.session
    serving(None, grants=["write:."], enabled=enabled)
    async with served.up():
        await served.idle()
        assert [report["answer"] for report in await served.reports()] == ["Edited."] * enabled
    assert (served.session, (folder / "plan.md").read_text()) == (session, "The budget is 480000 and 1.\n")


async def test_a_run_that_is_cut_short_again_and_again_is_reported_as_failed(serving, monkeypatch):
    monkeypatch.setattr(finishing, "MAX_RESTARTS", 1)
    served = serving(lambda _: STALL)
    for attempt in (1, 2):
        async with served.up():
            await served.run()
            await until(lambda attempt=attempt: len(served.agent.requests) == attempt)
    async with served.up():
        await served.idle()
        assert [report["reason"][:29] for report in await served.reports()] == ["the run was cut short 2 times"]


async def test_a_run_that_cannot_begin_is_mailed_as_failed(serving, home):
    served = serving([], home.policy(), grants=["read:gone"], deliver="mail")
    async with served.up():
        await served.run()
        await served.idle()
    (mail,) = home.post.received
    assert mail.message["Subject"] == "Lockgate: brief (failed)" and "gone does not exist" in mail.text


@pytest.mark.parametrize("stopped", ["before the mail", "after the mail", "after a failure", "after no answer"])
async def test_a_restart_neither_loses_the_mail_nor_sends_it_twice(serving, home, monkeypatch, stopped):
    away = stopped == "after a failure"
    served, reached, send = serving(["A quiet day."], home.policy(), deliver="mail"), trio.Event(), Delivery.send
    if away:
        home.password_file.rename(aside := home.password_file.with_name("aside"))
    home.post.after_data = "drop" if stopped == "after no answer" else home.post.after_data

    async def send_and_hang(*arguments, **options):
        if stopped != "before the mail":
            with contextlib.suppress(LockgateError):
                await send(*arguments)
        reached.set()
        await trio.sleep_forever()

    with monkeypatch.context() as patch:
        patch.setattr(Delivery, "send", send_and_hang)
        async with served.up():
            await served.run()
            await reached.wait()
    if away:
        assert home.post.received == []
        aside.rename(home.password_file)
    async with served.up():
        await served.idle()
    (mail,) = home.post.received
    assert "A quiet day." in mail.text and len(served.agent.requests) == 1
    assert not any("not mailed" in line for line in served.log)


async def test_a_mail_that_could_not_be_sent_is_tried_again(serving, home, monkeypatch):
    served, mail, tries = serving(["A quiet day."], home.policy(), deliver="mail"), Delivery._mail, []
    home.password_file.rename(aside := home.password_file.with_name("aside"))

    async def mended_after_one(*arguments):
        tries.append(result := await mail(*arguments))
        aside.exists() and aside.rename(home.password_file)
        return result

    monkeypatch.setattr(Delivery, "_mail", mended_after_one)
    monkeypatch.setattr(finishing, "MAIL_PAUSES", (0, 0))
    async with served.up():
        await served.run()
        await served.idle()
    assert ([one.error for one in tries], len(home.post.received)) == ([True, False], 1)


@pytest.mark.parametrize("delegated", [False, True])
async def test_a_task_goes_on_after_a_restart_that_followed_its_answer(serving, folder, delegated):
    read = Turn(calls=[Call("read_file", {"path": "plan.md"})])
    delegate = Turn(calls=[Call("delegate", {"task": "Read it", "grants": [f"read:{folder}"]})])
    script = [*([delegate, read, "Held."] if delegated else [read]), "Waiting.", "Finished."]
    served = serving(script, 'rules = [{ verdict = "ask", tool = "read_file" }]')
    async with served.up():
        await served.run()
        await served.idle()
        (id,) = (await served.reports())[0]["held"]
        with trio.CancelScope() as stop:
            await served.kernel.answer(id, "once", on_answered=lambda _: stop.cancel())
    async with served.up():
        await served.idle()
        assert [report["answer"] for report in await served.reports()] == ["Waiting.", "Finished."]
    assert ("Do not make the call again" if delegated else "480000") in served.agent.requests[-1].text


async def test_a_broken_policy_is_logged_once_and_loses_no_run(serving, configure, monkeypatch):
    monkeypatch.setattr("lockgate.serve.schedules.SECONDS_BETWEEN_LOOKS", 0.01)
    served = serving(["Done."])
    async with served.up():
        await look(served.finisher, served.host, datetime.now(UTC) - 1.5 * HOUR)
        configure("[schedules")
        served.host.background.start_soon(keep_schedules, served.finisher, served.host)
        await until(lambda: served.log)
        serving(None)
        await until(lambda: len(served.log) == 2)
    assert "no schedule runs until this is mended" in served.log[0] and "brief: done" in served.log[1]


@pytest.mark.parametrize(("text", "fault"), [("{", "damaged"), ("[]", "damaged"), ('{"version": 2}', "newer Lockgate")])
def test_a_notebook_that_cannot_be_read_is_refused_and_kept(tmp_path, text, fault):
    (tmp_path / "schedules.json").write_text(text)
    with pytest.raises(LockgateError, match=fault):
        Notebook(tmp_path)
    assert (tmp_path / "schedules.json").read_text() == text


def test_the_command_lists_schedules_and_runs_one(cli, model):  # noqa: F811
    tables = """
        schedules.brief = { task = "Brief me", at = "7:30", days = "weekdays", grants = [] }
        schedules.tidy = { task = "Tidy", every = "2h", grants = "read:/no/such/folder", enabled = false }
    """
    cli.configure(tables, model(["A quiet day."]).route())
    listed = cli.run("schedules").stdout
    for part in ("weekdays at 07:30", "every 2h", " off ", "tidy would fail: cannot grant", "lockgate serve"):
        assert part in listed
    done, failed, unknown = (cli.run("schedules", "run", name) for name in ("brief", "tidy", "breif"))
    assert (done.returncode, done.stdout.strip(), failed.returncode, unknown.returncode) == (0, "A quiet day.", 1, 2)
    assert "does not exist" in failed.stderr and "brief" in unknown.stderr


async def test_killed_during_a_call_the_next_serve_finishes_the_run_and_does_not_repeat_it(
    policy_file, state, model, site, write_plugin
):
    killed = threading.Event()
    site.serve("/order", lambda _: killed.wait(90) and "Ordered.")
    source = """
        from typing import Annotated
        from lockgate.workers import Service, tool

        @tool
        def order(shop: Annotated[Service, "shop"]) -> str:
            "Order lunch."
            return shop.post("/order", json={}).text
    """
    order = Turn(calls=[Call("order")])
    agent = model([order, order, "Please check the order."])
    policy_file.write_text(f"""
        judge.enabled = false
        services.shop = {{ url = "{site.url}", allow = ["POST /order"], vouched = true }}
        schedules.lunch = {{ task = "Order lunch", every = "1h", grants = ["use:mine", "use:shop"] }}
        {agent.route()}{write_plugin(source)}
    """)
    (state / "serve").mkdir(parents=True, mode=0o700)
    state.chmod(0o700)
    missed = {"timing": {"every": 3600}, "due": "2020-01-01T00:00:00Z", "made": "2020-01-01T00:00:00Z"}
    (state / "serve/schedules.json").write_text(json.dumps({"version": 1, "marks": {"lunch": missed}}))
    command = [Path(sys.executable).with_name("lockgate"), "serve", "--policy", policy_file, "--state", state]

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as first:
        try:
            await until(lambda: site.paths)
        finally:
            for process in [*psutil.Process(first.pid).children(), first]:
                os.kill(process.pid, signal.SIGKILL)
    killed.set()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as second:
        try:
            await until(lambda: not Notebook(state / "serve").pages.begun)
        finally:
            second.terminate()
    unknown, repeat = agent.requests[-1].tool_results
    assert (site.paths, "unknown" in unknown, repeat[:8], second.returncode) == (["/order"], True, "Not run:", 0)
