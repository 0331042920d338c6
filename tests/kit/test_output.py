"""What a plugin prints reaches its author, and no model."""

import subprocess
import sys
from pathlib import Path

from lockgate.capabilities.events import Printed
from lockgate.testing import Call, Turn

NOISY = """
import logging
import os

from lockgate.workers import tool

print("at import")


@tool
def noisy(then: str) -> str:
    print("printed é\\x1b[2J", flush=then == "exit")
    logging.getLogger(__name__).info("logged")
    if then == "exit":
        os._exit(3)
    return {"return": "fine"}[then]
"""


def test_the_kit_shows_prints_logs_and_the_traceback(confined, tmp_path_factory, capsys):
    (path := tmp_path_factory.mktemp("plugin") / "noisy.py").write_text(NOISY)
    plugin, always = confined(path), "at import\nprinted é\\x1b[2J\nINFO logged\n"
    assert plugin.call("noisy", then="return").text == "fine"
    assert capsys.readouterr().err == always
    assert plugin.call("noisy", then="exit").text == "Error: the worker ended with status 3"
    assert capsys.readouterr().err == always
    assert "Traceback" not in plugin.call("noisy", then="raise").text
    assert 'return {"return": "fine"}[then]' in capsys.readouterr().err


def test_tools_call_shows_them_on_standard_error(policy_file, state, write_plugin):
    policy_file.write_text("[judge]\nenabled = false" + write_plugin(NOISY))
    command = [Path(sys.executable).with_name("lockgate"), "tools", "call", "noisy", "then=return"]
    done = subprocess.run([*command, "--policy", policy_file, "--state", state], capture_output=True, text=True)
    assert done.stdout == "fine\n"
    assert "output  printed é\\x1b[2J" in done.stderr and "output  INFO logged" in done.stderr


async def test_what_a_plugin_prints_reaches_no_model_and_no_gateway(open_session, write_plugin, model):
    scripted = model(
        [Turn(calls=[Call("noisy", {"then": then}) for then in ("return", "exit", "raise")]), Turn("Done.")]
    )
    policy, events = "[judge]\nenabled = false" + scripted.route() + write_plugin(NOISY), []
    await (await open_session(policy, output=True, on_event=events.append)).run("Make some noise")
    sent = str(scripted.requests[-1].body)
    assert "status 3" in sent and "KeyError" in sent
    assert not [word for word in ("printed é", "logged", "at import", "Traceback") if word in sent]
    gateway = await open_session(policy, gateway=True, output=True, on_event=events.append)
    assert (await gateway.call("noisy", then="return")).text == "fine"
    assert not [one for one in events if isinstance(one, Printed)]
