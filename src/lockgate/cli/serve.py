"""`lockgate serve`: stays up until it is told to stop."""

import os
import signal
import sys
from typing import Annotated

import trio
import typer

from lockgate.cli.interrupts import Interrupts
from lockgate.cli.options import Places, Policy, State, new_app
from lockgate.cli.text import line
from lockgate.client import Kernel
from lockgate.serve.presence import ADDRESS_FILE
from lockgate.serve.process import open_serve
from lockgate.serve.unit import unit_for

app = new_app()


@app.command()
def serve(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65_535, help="The dashboard's. 0 is any free one.")] = 0,
    unit: Annotated[bool, typer.Option("--unit", help="Print a systemd user unit that runs this, and exit.")] = False,
    policy: Policy = None,
    state: State = None,
) -> int:
    """Stay up, and host the dashboard, the policy's schedules and the chat channel.

    Whoever has the dashboard's address can approve calls, until it stops.
    """
    places = Places(policy, state)
    if unit:
        _print_unit(places.absolute(), port)
        return 0

    async def stay_up() -> int:
        async with open_serve(places.policy, places.state, _log, port) as host:
            address = host.folder / ADDRESS_FILE
            # Other people may read a system journal.
            if "JOURNAL_STREAM" not in os.environ or sys.stdout.isatty():
                print(address.read_text(), end="", flush=True)
            _log(f"Serving. The dashboard's address is in {address}. Keep it to yourself: it can approve calls.")
            await trio.sleep_forever()
        return 0

    status = Interrupts().run(stay_up)
    return 0 if status == 128 + signal.SIGTERM else status


def _print_unit(places: Places, port: int) -> None:
    options = {"--policy": places.policy, "--state": places.state, "--port": port}
    given = [word for name, value in options.items() if value for word in (name, str(value))]
    # -P: the working folder is the person's home, where a task may have been let write.
    text = unit_for([sys.executable, "-P", "-m", "lockgate", "serve", *given], os.environ)
    for name in places.query(_variables_named):
        _log(f"A unit does not get your shell's {name}. Give that secret in the policy as a file or a command.")
    print(text, end="")


async def _variables_named(kernel: Kernel) -> list[str]:
    return sorted({secret.env for secret in (await kernel._connection.table()).secrets if secret.env})


def _log(text: str) -> None:
    print(line(text), file=sys.stderr, flush=True)
