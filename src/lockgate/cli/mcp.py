"""`lockgate mcp`: the gateway. One process serves one connection, which is one session."""

import signal
from typing import Annotated

import typer

from lockgate.cli.options import Duration, Grants, Level, Places, Policy, State, new_app
from lockgate.client import Kernel
from lockgate.client.durations import seconds_in
from lockgate.client.pruning import kept_open

app = new_app()


@app.command()
def mcp(
    grant: Grants = None,
    duration: Duration = None,
    level: Level = None,
    wait: Annotated[
        str | None,
        typer.Option("--wait", metavar="TIME", help="How long a request waits for your answer."),
    ] = None,
    policy: Policy = None,
    state: State = None,
) -> None:
    """Offer the policy's tools to an MCP client on standard input and output, through the same gate and ledger.

    A call that would ask is held for `lockgate approvals`. The client can answer only if `elicit` in [gateway] says so.
    """
    places = Places(policy, state, for_owner=False).absolute()
    seconds = 0 if wait is None else seconds_in(wait)

    async def connect(kernel: Kernel) -> None:
        session = await kernel.session(grant, duration=duration, level=level, gateway=True)
        # Only now, so that a bad policy or grant is reported without waiting for the SDK to load.
        from lockgate.cli.gateway import Gateway

        with kept_open(kernel.state, session.id):
            await Gateway(kernel, session, places, seconds).serve()

    # The SDK reads in a thread that cannot be cancelled. When this process ends, the kernel stops in good order.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    places.query(connect, None)
