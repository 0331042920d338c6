"""`lockgate mcp`: the gateway. One process serves one connection, which is one session."""

import signal

from lockgate.capabilities.events import Event, SetAside
from lockgate.cli.options import Duration, Grants, Level, Places, Policy, State, new_app
from lockgate.cli.screen import Aside
from lockgate.client import Kernel

app = new_app()


@app.command()
def mcp(
    grant: Grants = None, duration: Duration = None, level: Level = None, policy: Policy = None, state: State = None
) -> None:
    """Offer the policy's tools to an MCP client on standard input and output, through the same gate and ledger.

    The client cannot approve: a call that would ask is held for `lockgate approvals`.
    """
    places = Places(policy, state, for_owner=False).absolute()

    def show(event: Event) -> None:
        if isinstance(event, SetAside):
            places.show_set_aside(Aside(), event)

    async def connect(kernel: Kernel) -> None:
        session = await kernel.session(grant, duration=duration, level=level, gateway=True, on_event=show)
        # Only now, so that a bad policy or grant is reported without waiting for the SDK to load.
        from lockgate.cli.gateway import Gateway

        await Gateway(session, places).serve()

    # The SDK reads in a thread that cannot be cancelled. When this process ends, the kernel stops in good order.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    places.query(connect, None)
