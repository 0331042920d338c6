"""`lockgate serve` as a process, and the restarting of its services."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
import trio

from lockgate import LockgateError
from lockgate.serve.host import Host
from lockgate.serve.process import open_serve
from lockgate.serve.restarting import keep_running


def test_one_serve_hosts_the_dashboard_and_stops_on_sigterm(state):
    command = [Path(sys.executable).with_name("lockgate"), "serve", "--state", state]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"JOURNAL_STREAM": "8:1"}, **streams) as served:
        try:
            said, address = served.stderr.readline(), state / "serve/address"
            url = address.read_text().strip()
            assert address.stat().st_mode & 0o777 == 0o600
            second = subprocess.run(command, timeout=60, **streams)
            assert (second.returncode, "already running" in second.stderr) == (1, True)
            assert "No sessions yet" in httpx2.get(address.read_text().strip(), trust_env=False).text
        finally:
            served.send_signal(signal.SIGTERM)
        assert url not in said + served.stdout.read() + served.stderr.read()
    assert (served.returncode, address.exists()) == (0, False)


async def test_it_ends_when_its_kernel_dies(state):
    with pytest.RaisesGroup(LockgateError, flatten_subgroups=True):
        async with open_serve(None, str(state), print) as host:
            os.kill((await host.kernel()).pid, signal.SIGKILL)
            await trio.sleep_forever()


async def test_a_service_that_fails_is_started_again_ever_more_slowly(autojump_clock, nursery, tmp_path):
    starts, log = [], []

    async def service(host):
        starts.append(trio.current_time())
        if len(starts) < 4:
            raise OSError("no network")

    await keep_running("phone", service, Host(None, tmp_path, log.append, nursery))
    assert starts == [0, 1, 3, 7]
    assert log[0] == "phone failed, and starts again in 1 s: no network"


def test_the_unit_runs_this_installation_and_holds_no_secret(tmp_path):
    (policy := tmp_path / 'my "100%" $policy.toml').write_text("")
    command = [Path(sys.executable).with_name("lockgate"), "serve", "--unit", "--policy", policy.name, "--port", "8123"]
    variables = os.environ | {"ANTHROPIC_API_KEY": "sk-never-in-a-unit"}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=60)
    (start,) = re.findall("^ExecStart=(.*)", done.stdout, re.M)

    words = shlex.split(start.replace("%%", "%").replace("$$", "$"))
    assert words == [sys.executable, "-P", "-m", "lockgate", "serve", "--policy", str(policy), "--port", "8123"]
    assert f"XDG_STATE_HOME={os.environ['XDG_STATE_HOME']}" in done.stdout
    assert "ANTHROPIC_API_KEY" in done.stderr and "sk-never" not in done.stdout + done.stderr
