"""`lockgate login`: OAuth for a mailbox, a calendar or a remote MCP server."""

import contextlib
import getpass
import os
import socket
import sys
import threading
import webbrowser
from typing import Annotated

import typer
from mcp.client.oauth import PendingAuthorization

from lockgate.cli.options import Places, Policy, State, new_app
from lockgate.cli.screen import Screen
from lockgate.client import Kernel, LockgateError, UsageError
from lockgate.client.login import Login, forget
from lockgate.client.redirect import redirect_to

app = new_app()


@app.command()
def login(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A mail account, calendar or MCP server with `oauth`.")],
    port: Annotated[
        int, typer.Option(metavar="NUMBER", min=0, max=65_535, help="Where the browser comes back. Default: any.")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address to open.")] = False,
    client_secret: Annotated[
        bool, typer.Option("--client-secret", help="Ask for the client's secret, or read a line that holds it.")
    ] = False,
    forgetting: Annotated[bool, typer.Option("--forget", help="Delete its tokens instead.")] = False,
    policy: Policy = None,
    state: State = None,
) -> None:
    """Log in with OAuth. The kernel keeps the tokens and refreshes them, and no tool or model sees one."""

    async def act(kernel: Kernel) -> None:
        if not forgetting:
            await log_in(kernel, name, port=port, browser=not no_browser, ask_secret=client_secret)
        elif forget(kernel.state, name):
            Screen(sys.stdout).say(f"Deleted the tokens of {name}. To revoke them too, go to that account's settings.")
        else:
            raise UsageError(f"no tokens are stored for {name!r}")

    Places(policy, state).query(act, waiting=None)


async def log_in(kernel: Kernel, name: str, *, port: int = 0, browser: bool = True, ask_secret: bool = False) -> None:
    screen, wanted = Screen(sys.stdout), await Login.named(kernel._connection, kernel.state, name)
    if ask_secret and wanted.settings.client_id is None:
        raise UsageError("--client-secret goes with a client_id in the policy")
    secret = None if ask_secret else wanted.earlier_client_secret()
    if secret is None and (ask_secret or wanted.settings.provider == "google"):
        secret = _client_secret(screen)

    async def authorise(pending: PendingAuthorization) -> str:
        screen.entry("for", wanted.servers)
        screen.entry("from", pending.discovery.authorization_server.issuer)
        screen.entry("scopes", " ".join(pending.scopes) or "the server's default")
        screen.command("open", pending.url, "yellow")
        screen.remark(
            "If the browser is on another machine, its last page will not load. Paste that page's address here."
        )
        if browser and (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=(pending.url,), daemon=True).start()
        other = "That is not this login's last address. Paste all of it, with `state=` in it."
        return await redirect_to(listener, pending.state, _typed(), lambda: screen.entry("", other, "red"))

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise LockgateError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
    with listener:
        tokens = await wanted.make(listener.getsockname()[1], secret, authorise)
    lasting = (
        "" if tokens.refresh_token else " The server gave no refresh token, so this lasts only as long as its token."
    )
    screen.say(f"Logged in to {name}.{lasting}")


def _client_secret(screen: Screen) -> str:
    secret, descriptor = "", _typed()
    if sys.stdin.isatty():
        with contextlib.suppress(EOFError):
            secret = getpass.getpass(screen.question("The client's secret (not shown):"))
    elif descriptor is not None:
        with open(descriptor, "rb", buffering=0, closefd=False) as unbuffered:
            secret = unbuffered.readline(4_096).decode("utf-8-sig", "replace")
    if not secret.strip():
        raise UsageError("the client's secret is needed: type it, or give it as the first line of standard input")
    return secret.strip()


def _typed() -> int | None:
    try:
        return sys.stdin.fileno()
    except (OSError, ValueError):
        return None
