"""The session of a guest: an unmodified agent that `lockgate exec` runs. It is not part of the Python API."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from lockgate.capabilities.events import SessionOpened
from lockgate.capabilities.grants import grant_of
from lockgate.capabilities.policy import Table
from lockgate.capabilities.typed_grants import split_grant
from lockgate.client.connection import Exchange, UsageError
from lockgate.client.kernel import Kernel
from lockgate.client.opening import opening


async def open_guest(
    kernel: Kernel, grants: list[str] | None, duration: str | None, level: str | None
) -> tuple[str, Table]:
    """Grants that name no path come with the working folder. Gives the session's id, and the policy."""
    connection = kernel._connection
    if (table := await connection.table()).resource("shell", "shell") is None:
        raise UsageError(
            f"exec runs with the shell's settings; add the lines [shell] and grant_only = true to {table.path}"
        )
    if grants is None and (bar := grant_of(table, here := os.getcwd(), None).bars_file(here, write=False)):
        raise UsageError(f"the working folder, {here}, {bar}")
    if grants and not any(split_grant(text)[0] in ("read", "write") for text in grants):
        grants = [*grants, "write:."]
    command = await opening(connection, grants, level, None, None, duration)
    opened = await connection.one(command.model_copy(update={"guest": True}), SessionOpened)
    return opened.session, table


@contextlib.contextmanager
def guest_exchange(kernel: Kernel, streams: Sequence[int]) -> Iterator[Exchange]:
    """For one `commands.Exec`. The streams are the guest's input, output and error output."""
    with kernel._connection.exchange(streams) as exchange:
        yield exchange
