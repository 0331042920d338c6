"""`lockgate exec`: an unmodified agent, as one session."""

import os
import re
import shlex
from typing import Annotated

import trio
import typer

from lockgate.capabilities import commands
from lockgate.capabilities.failures import gravest
from lockgate.cli.exec import presets
from lockgate.cli.exec.hosting import Hosting
from lockgate.cli.exec.streams import Streams, is_piped
from lockgate.cli.options import Duration, Grants, Level, Places, Policy, State, new_app
from lockgate.client import LockgateError, UsageError
from lockgate.client.connection import build
from lockgate.client.durations import seconds_in
from lockgate.client.guest import open_guest

app = new_app()


@app.command("exec", context_settings={"allow_interspersed_args": False})
def run_guest(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The agent, and its arguments.")],
    grant: Grants = None,
    duration: Duration = None,
    level: Level = None,
    home: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Its home folder. Default: one for this command in this folder."),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Settings for a known agent, or none. Default: by its name.")
    ] = None,
    wait: Annotated[
        str, typer.Option(metavar="TIME", help="How long a question waits for you before the answer is no.")
    ] = "10m",
    policy: Policy = None,
    state: State = None,
) -> int:
    """Run an unmodified agent under the same confinement, gate, ledger and undo as the shell.

    It gets the working folder, a home of its own, the policy's models with no key, and Lockgate's tools over MCP.
    The exit status is the agent's, or 125 if Lockgate could not run it or stopped it.
    """
    places, patience = Places(policy, state).absolute(), seconds_in(wait)
    chosen, name = presets.choose(preset, command[0]), home or presets.home_for(command[0], os.getcwd())
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}", name):
        raise UsageError("--home takes a name of up to 64 letters, digits, dots and dashes, and not a path")

    async def host() -> int:
        async with places.start() as kernel:
            session, table = await open_guest(kernel, grant, duration, level)
            argv, environment = chosen.applied(command, table)
            chosen.furnish(os.path.join(kernel.state, "homes", name))
            order = build(
                commands.Exec,
                session=session,
                argv=argv,
                typed=shlex.join(command),
                environment=environment,
                home=name,
                piped=is_piped(),
            )
            with Streams() as streams:
                return await Hosting(kernel, places, streams, patience, chosen.unasked).run(order)

    try:
        return trio.run(host)
    except BaseExceptionGroup as group:
        raise gravest(group, LockgateError) from None
