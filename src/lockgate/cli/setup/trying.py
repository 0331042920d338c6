"""Offers to try each account that `lockgate init` has just written, and to log in where it takes OAuth."""

import contextlib
import functools

from lockgate.capabilities.events import Finding
from lockgate.cli.options import Places
from lockgate.cli.setup.additions import Additions, Table
from lockgate.cli.setup.prompts import Prompts
from lockgate.client import Kernel, LockgateError
from lockgate.client.connection import decoded


def offer_to_try(places: Places, additions: Additions) -> None:
    """The policy is saved whatever happens here."""
    prompts, accounts = Prompts(), additions.given("mail") | additions.given("calendars")
    with contextlib.suppress(EOFError):
        for name, table in accounts.items():
            if prompts.offer(f"{'Log in to' if 'oauth' in table else 'Try'} {name} now?", default=True):
                try:
                    places.query(functools.partial(_try, prompts, name, table), waiting=None)
                except LockgateError as error:
                    prompts.screen.entry("fail", str(error), "red")
                    prompts.screen.command(
                        "mend", places.command(*(("login", name) if "oauth" in table else ("init",)))
                    )


async def _try(prompts: Prompts, name: str, table: Table, kernel: Kernel) -> None:
    if "oauth" in table:
        # It loads the MCP SDK, which takes a second.
        from lockgate.cli.login import log_in

        await log_in(kernel, name)
    if "address" not in table:
        finding = decoded(await kernel._connection.attempt("calendar", name), Finding)
        if finding.grade == "fail":
            raise LockgateError(finding.detail)
        prompts.screen.entry("ok", finding.detail, "green")
    for protocol in ("imap", "smtp"):
        if protocol in table:
            await kernel._connection.attempt(protocol, name)
            prompts.screen.entry("ok", f"{table[protocol]} took the login", "green")
