"""Starts a program within an extent, with its secrets and its proxy.

A program that outlives one call keeps its `started` block, and gets `watched` and `open_for` around each
call. It must not run between calls, and must be started again if `watch.hidden` or its extent changes.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Sequence

import trio

from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.guards import matches_name
from lockgate.capabilities.programs import ACCEPTABLE, Program
from lockgate.capabilities.reach import shown_path
from lockgate.capabilities.tasks import tasks
from lockgate.kernel.core import Kernel
from lockgate.kernel.programs.extent import GrantedExtent
from lockgate.kernel.programs.launch import launch
from lockgate.kernel.programs.looking import Watch
from lockgate.kernel.programs.proxy import Proxy
from lockgate.kernel.programs.tether import CannotHide, Running

MAX_HIDDEN = 2_000
SPARE_PAUSE_SECONDS = 0.012
"""Left for the last call's result to be handed over."""


@contextlib.asynccontextmanager
async def started(
    kernel: Kernel, extent: GrantedExtent, watch: Watch, proxy: Proxy, streams: Sequence[int] = ()
) -> AsyncIterator[Running]:
    """Raises `Refuse` if it cannot be confined. Its whole tree has ended when the block has."""
    shared = extent.group.descriptors if extent.group else []
    async with contextlib.AsyncExitStack() as stack:
        try:
            program = await _program(kernel, extent, watch, await proxy.start(stack), proxy)
            keeper = kernel.keepers.of(watch.session, kernel.table.sandbox)
            spare, keeper.spare = (None, keeper.spare) if extent.confined.command or shared else (keeper.spare, None)
            running = await stack.enter_async_context(launch(kernel, program, watch.journal, spare, streams, shared))
            if len(shared) == 1 and extent.confined.command is None:
                shared.append(os.dup(running.connections.fileno()))
        except CannotHide as error:
            if (reason := watch.hidden.get(error.path, "must stay hidden")) not in ACCEPTABLE:
                # The name of a file that is labelled above the session is above it too.
                raise Refuse("denied", f"a file {reason}, and {error}") from None
            fault = f"{shown_path(error.path, extent.grant.folder)} {reason}, and {error}"
            raise Refuse("denied", f"{fault}; move it, or name it under `accept` in the policy") from None
        except Failure as error:
            raise Refuse("failed", str(error)) from None
        except OSError as error:
            raise Refuse("failed", f"cannot start a program: {error.strerror}") from None
        # No two commands have the same placeholders.
        if not extent.confined.command and not extent.services and not shared:
            stack.callback(kernel.background.start_soon, _prepare_spare, kernel, watch, program, running.namespaces)
        async with tasks() as nursery:
            nursery.start_soon(proxy.serve, running.accept)
            yield running
            nursery.cancel_scope.cancel()


async def _program(kernel: Kernel, extent: GrantedExtent, watch: Watch, authorities: str, proxy: Proxy) -> Program:
    confined, table, draft = extent.confined, extent.grant.table, watch.draft
    if not isinstance(draft, Program):
        raise Refuse("denied", draft or "it has no command")
    if len(hidden := (*watch.hidden, *draft.hidden)) > MAX_HIDDEN:
        raise Refuse("denied", f"more than {MAX_HIDDEN:,} files would have to be hidden")
    secrets = {name: proxy.placeholders[one] for name, one in confined.credentials.items() if one in extent.services}
    secrets |= {name: await kernel.secrets.get(one, table.folder) for name, one in confined.real_secrets.items()}
    is_shell, acceptable = confined.command is None, (path for path, why in watch.hidden.items() if why in ACCEPTABLE)
    return Program(
        argv=draft.argv,
        environment=draft.environment | secrets,
        authorities=authorities,
        folder=draft.folder,
        home=extent.home,
        readable=(*extent.readable, *draft.readable),
        writable=extent.writable,
        hidden=hidden,
        optional=tuple(path for path in acceptable if matches_name(path, confined.accept)),
        frozen=extent.read_only,
        network=bool(extent.hosts or extent.services or extent.home),
        hosts=(*map(str, extent.hosts), *(url.authority for _, _, url in proxy.services(table))),
        pausable=extent.background or extent.entry.kind == "mcp",
        joins_errors=is_shell,
        waits=draft.waits,
        memory_bytes=confined.memory_mb * 1024 * 1024,
        cpu_seconds=extent.seconds * (os.cpu_count() or 1) + 1
        if extent.entry.kind == "shell"
        else table.limits.seconds,
        processes=confined.processes,
    )


async def _prepare_spare(kernel: Kernel, watch: Watch, program: Program, namespaces: bool) -> None:
    """The session's next command is likely to be the same program. A spare has opened nothing of the person's."""
    await trio.sleep(SPARE_PAUSE_SECONDS)
    table, paths = kernel.table, (*program.readable, *program.writable)
    keeper = kernel.keepers.of(watch.session, table.sandbox)
    with contextlib.suppress(OSError):
        await keeper.work(table.guards, None, lambda _, warden: warden.ask("note", paths, program.hidden, namespaces))
        keeper.drop_spare()
        keeper.spare = Running(kernel.keepers.warden(table.sandbox), program)
        await keeper.spare.plan()
