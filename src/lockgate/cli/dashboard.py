"""`lockgate dashboard`: serves the dashboard until it is interrupted.

Every user of a machine can read a browser's command line, so the browser is given a private file that
leads to the address, and never the address itself.
"""

import contextlib
import html
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import trio
import typer

from lockgate.cli.interrupts import Interrupts
from lockgate.cli.options import Places, Policy, State, new_app
from lockgate.cli.screen import Screen
from lockgate.cli.waiting import WAITING
from lockgate.dashboard.server import open_dashboard

_LAUNCHER = """\
<!doctype html>
<meta name="referrer" content="no-referrer">
<meta http-equiv="refresh" content="0; url={url}">
<a href="{url}">Open the Lockgate dashboard</a>
"""

app = new_app()


@app.command()
def dashboard(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65_535, help="On 127.0.0.1. 0 is any free one.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    policy: Policy = None,
    state: State = None,
) -> int:
    """See what sessions did, answer held calls and change settings, in a browser.

    Whoever has the address that it prints can approve calls, until it stops.
    """
    places = Places(policy, state)

    async def serve() -> int:
        async with open_dashboard(places.policy, places.state, port) as board:
            WAITING.show(None)
            print(board.access.url, flush=True)
            Screen(sys.stderr).say("Keep this address to yourself: it can approve calls. Ctrl-C stops the dashboard.")
            if policy and (await board.kernel()).policy is None:
                Screen(sys.stderr).say(f"There is no {policy}, so the built-in policy applies until you save one.")
            with contextlib.nullcontext() if no_browser else _browser(board.access.url, (await board.kernel()).state):
                await trio.sleep_forever()
        return 0

    with WAITING.showing("for the kernel to start"):
        return Interrupts().run(serve)


@contextlib.contextmanager
def _browser(url: str, state: str) -> Iterator[None]:
    """The file is in the state folder, which is outside every grant."""
    with tempfile.NamedTemporaryFile("w", dir=state, prefix="dashboard-", suffix=".html") as launcher:
        launcher.write(_LAUNCHER.format(url=html.escape(url)))
        launcher.flush()
        # In a process and session of its own, so that a text browser cannot take the terminal or stall the server.
        subprocess.Popen(
            [sys.executable, "-I", "-m", "webbrowser", "-t", Path(launcher.name).as_uri()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        yield
