"""Starts a program within an extent, with its environment, its toolchain and its proxy.

    extent = extent_of(name, confined, context.grant())
    proxy = proxy_for(kernel, extent)
    async with watched(call, extent, seconds) as watch:
        with opened(proxy, call, claims) as refusals:
            async with started(kernel, extent, watch, proxy, Program(argv=argv)) as running:
                ...

A program that outlives one call keeps its `started` block, and gets `watched` and `opened` around each
call. It must not run between calls, and must be started again if `watch.hidden` or its extent changes.
"""

import contextlib
import functools
import os
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

from lockgate.capabilities.handles import Claims
from lockgate.capabilities.programs import Program
from lockgate.capabilities.scopes import beneath
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.calls.reach import shown_path
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure, Refuse, tasks
from lockgate.kernel.programs import spares
from lockgate.kernel.programs.extent import Extent
from lockgate.kernel.programs.hiding import ACCEPTABLE, accepted
from lockgate.kernel.programs.launch import launch
from lockgate.kernel.programs.tether import CannotHide, Running
from lockgate.kernel.programs.watch import MEGABYTE, Watch
from lockgate.sandbox.programs.toolchain import toolchain
from lockgate.workers.keeper import git
from lockgate.workers.keeper.stamps import FileStamps, Known, WatchedStamps

if TYPE_CHECKING:
    from lockgate.kernel.programs.proxy import Proxy

MAX_HIDDEN = 2_000

_TRUST = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT")


def proxy_for(kernel: Kernel, extent: Extent) -> "Proxy | None":
    """It is loaded only for a program that has network."""
    if not extent.hosts and not extent.services:
        return None
    from lockgate.kernel.programs.proxy import Proxy

    return Proxy(kernel, extent.name, extent.services)


@contextlib.contextmanager
def opened(proxy: "Proxy | None", call: Call, claims: Claims) -> Iterator[dict[str, None]]:
    """Gives the reasons for which connections are refused."""
    if proxy is None:
        yield {}
    else:
        with proxy.open_for(call, claims) as refusals:
            yield refusals


@contextlib.asynccontextmanager
async def started(
    kernel: Kernel, extent: Extent, watch: Watch, proxy: "Proxy | None", bare: Program
) -> AsyncIterator[Running]:
    """`bare` says what is run, and the extent all that it may reach.

    Raises `Refuse` if it cannot be confined. Its whole tree has ended when the block has.
    """
    async with contextlib.AsyncExitStack() as stack:
        try:
            bundle = await stack.enter_async_context(proxy.started()) if proxy else None
            environment = await _environment(kernel, extent, proxy.placeholders if proxy else {}, bundle)
            program = await _program(extent, watch, bare, environment, bundle)
            running = await _launch(stack, kernel, extent, watch, program, spare=bundle is None and not extent.lives_on)
        except Failure as error:
            raise Refuse("failed", str(error)) from None
        except OSError as error:
            raise Refuse("failed", f"cannot start a program: {error.strerror}") from None
        if proxy is None:
            yield running
            return
        async with tasks() as nursery:
            nursery.start_soon(proxy.serve, running.connections)
            yield running
            nursery.cancel_scope.cancel()


async def _environment(
    kernel: Kernel, extent: Extent, placeholders: dict[str, str], bundle: str | None
) -> dict[str, str]:
    confined = extent.confined
    environment = {"PATH": os.environ.get("PATH", os.defpath), "LANG": "C.UTF-8", "TERM": "dumb"}
    environment |= await git.settings(extent.starting_folder or "/")
    environment |= dict.fromkeys(_TRUST, bundle) if bundle else {}
    environment |= confined.env
    environment |= {name: placeholders[one] for name, one in confined.credentials.items() if one in extent.services}
    for name, secret in confined.real_secrets.items():
        environment[name] = await kernel.secrets.get(secret, extent.grant.policy.folder)
    return environment


async def _program(
    extent: Extent, watch: Watch, bare: Program, environment: dict[str, str], bundle: str | None
) -> Program:
    confined, apart, path = extent.confined, extent.set_apart, environment["PATH"]
    found = (*await _installs((), path).get(), *await _installs(bare.argv[:1], path).get())
    tools, inside = _sifted(found, apart, extent.readable)
    # Another variable could have it load something of the person's as it starts.
    plain = confined.env.keys() <= {"PATH"} and not confined.real_secrets and not extent.services
    filled = {
        "environment": environment,
        "readable": (*extent.readable, *tools, *([bundle] if bundle else [])),
        "writable": extent.writable,
        "hidden": (*watch.hidden, *filter(os.path.exists, inside)),
        "frozen": extent.read_only,
        "network": bool(extent.hosts or extent.services),
        "pausable": extent.lives_on,
        "waits": bare.waits and plain,
        "memory_bytes": confined.memory_mb * MEGABYTE,
        "processes": confined.processes,
    }
    return bare.model_copy(update=filled)


async def _launch(
    stack: contextlib.AsyncExitStack, kernel: Kernel, extent: Extent, watch: Watch, program: Program, *, spare: bool
) -> Running:
    """With `spare`, the session's next program is likely to have the same plan."""
    session = watch.session if spare else None
    if len(program.hidden) > MAX_HIDDEN:
        raise Refuse("denied", f"more than {MAX_HIDDEN:,} files would have to be hidden")
    while True:
        try:
            running = await stack.enter_async_context(launch(kernel, program, session, watch.journal))
        except CannotHide as error:
            reason = watch.hidden.get(error.path, "must stay hidden")
            # The name of a file that is labelled above the session is above it too.
            name = shown_path(error.path, extent.grant.folder) if reason in ACCEPTABLE else "a file"
            if error.path not in program.hidden or not accepted(extent, error.path, reason):
                remedy = "; move it, or name it under `accept` in the policy" if reason in ACCEPTABLE else ""
                raise Refuse("denied", f"{name} {reason}, and {error}{remedy}") from None
            watch.accepted.append(error.path)
            program = program.model_copy(update={"hidden": tuple(one for one in program.hidden if one != error.path)})
        else:
            if session is not None and not watch.accepted:
                stack.callback(
                    kernel.background.start_soon, spares.prepare, kernel, session, program, running.namespaces
                )
            return running


@functools.lru_cache(32)
def _installs(commands: tuple[str, ...], path: str) -> Known[tuple[str, ...]]:
    def search() -> tuple[FileStamps, tuple[str, ...]]:
        stamps = FileStamps() if commands else WatchedStamps()
        return stamps, toolchain(commands, path, stamps.note)

    return Known(search)


@functools.lru_cache(32)
def _sifted(found: tuple[str, ...], apart: tuple[str, ...], folders: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The installs that are not set apart, and what is set apart in them. The folders have been dealt with."""
    tools = sorted({one for one in found if not any(beneath(one, other) for other in apart)})
    inner = [path for path in apart if any(beneath(path, tool) for tool in tools)]
    return tools, [path for path in inner if not any(beneath(path, root) for root in folders)]
