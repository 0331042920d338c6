"""Starts a program within an extent, with its environment, its toolchain and its proxy.

A program that outlives one call keeps its `started` block, and gets `watched` and `opened` around each
call. It must not run between calls, and must be started again if `watch.hidden` or its extent changes.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Iterator

import trio

from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.guards import matches_name
from lockgate.capabilities.handles import Claims
from lockgate.capabilities.programs import ACCEPTABLE, Program
from lockgate.capabilities.reach import shown_path
from lockgate.capabilities.scopes import beneath
from lockgate.capabilities.tasks import tasks
from lockgate.kernel.call import Call
from lockgate.kernel.core import Kernel
from lockgate.kernel.programs.extent import GrantedExtent
from lockgate.kernel.programs.launch import launch, messages_for
from lockgate.kernel.programs.looking import Watch
from lockgate.kernel.programs.proxy import Proxy
from lockgate.kernel.programs.tether import CannotHide, Running

MAX_HIDDEN = 2_000
SPARE_PAUSE_SECONDS = 0.005
"""Left for the last call's result to be handed over."""

_TRUST = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT")


def proxy_for(kernel: Kernel, extent: GrantedExtent) -> "Proxy | None":
    """It is loaded only for a program that has network."""
    if not extent.hosts and not extent.services:
        return None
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
    kernel: Kernel, extent: GrantedExtent, watch: Watch, proxy: "Proxy | None", bare: Program
) -> AsyncIterator[Running]:
    """`bare` says what is run, and the extent all that it may reach.

    Raises `Refuse` if it cannot be confined. Its whole tree has ended when the block has.
    """
    async with contextlib.AsyncExitStack() as stack:
        try:
            bundle = await stack.enter_async_context(proxy.started()) if proxy else None
            variables = await _variables(kernel, extent, proxy.placeholders if proxy else {}, bundle)
            program, spare_holds = await _program(kernel, extent, watch, bare, variables, bundle)
            running = await _launch(stack, kernel, extent, watch, program, spare_holds)
            if extent.confined.command is None and bundle is None and not watch.accepted:
                stack.callback(kernel.background.start_soon, _prepare_spare, kernel, watch, program, running.namespaces)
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


async def _variables(
    kernel: Kernel, extent: GrantedExtent, placeholders: dict[str, str], bundle: str | None
) -> dict[str, str]:
    confined = extent.confined
    variables = {"PATH": os.environ.get("PATH", os.defpath), "LANG": "C.UTF-8", "TERM": "dumb"}
    variables |= (dict.fromkeys(_TRUST, bundle) if bundle else {}) | confined.env
    variables |= {name: placeholders[one] for name, one in confined.credentials.items() if one in extent.services}
    for name, secret in confined.real_secrets.items():
        variables[name] = await kernel.secrets.get(secret, extent.grant.table.folder)
    return variables


async def _program(
    kernel: Kernel, extent: GrantedExtent, watch: Watch, bare: Program, variables: dict[str, str], bundle: str | None
) -> tuple[Program, bool]:
    """Also whether the session's spare still holds. The keeper's warden answers, and the keeper has no say."""
    confined, table, roots, apart = extent.confined, extent.grant.table, extent.readable, extent.set_apart
    # A secret's command runs unconfined, and it and all that it starts are looked for on the PATH.
    fetched = next((secret for secret in table.secrets if secret.command), None)
    searched = [os.path.join(table.folder, place) for place in os.get_exec_path()] if fetched else []
    asked = bare.argv[0], variables["PATH"], extent.starting_folder or "/", apart, extent.writable, searched
    tools, inside, for_git, exposed, spare_holds = await kernel.keepers.of(watch.session, table.sandbox).work(
        table.guards, None, lambda _, warden: warden.ask("prepare", *asked)
    )
    if fetched is not None and exposed is not None:
        risk = f"it could write {exposed}, which is on the PATH used to get {fetched.origin}"
        raise Refuse("denied", f"{risk}; start Lockgate without that on its PATH, and give it in `env.PATH`")
    filled = {
        "environment": for_git | variables,
        "readable": (*roots, *tools, *([bundle] if bundle else [])),
        "writable": extent.writable,
        "hidden": (*watch.hidden, *(path for path in inside if not any(beneath(path, root) for root in roots))),
        "frozen": extent.read_only,
        "network": bool(extent.hosts or extent.services),
        "pausable": confined.command is not None,
        # Another variable could have it load something of the person's as it starts.
        "waits": bare.waits and confined.env.keys() <= {"PATH"} and not confined.real_secrets and not extent.services,
        "memory_bytes": confined.memory_mb * 1024 * 1024,
        "processes": confined.processes,
    }
    return bare.model_copy(update=filled), spare_holds


async def _launch(
    stack: contextlib.AsyncExitStack,
    kernel: Kernel,
    extent: GrantedExtent,
    watch: Watch,
    program: Program,
    spare_holds: bool,
) -> Running:
    if len(program.hidden) > MAX_HIDDEN:
        raise Refuse("denied", f"more than {MAX_HIDDEN:,} files would have to be hidden")
    keeper = kernel.keepers.of(watch.session, extent.grant.table.sandbox)
    while True:
        spare = keeper.spare if spare_holds and not program.pausable else None
        keeper.spare = None if spare else keeper.spare
        try:
            return await stack.enter_async_context(launch(kernel, program, watch.journal, spare))
        except CannotHide as error:
            reason = watch.hidden.get(error.path, "must stay hidden")
            if error.path not in program.hidden or reason not in ACCEPTABLE:
                # The name of a file that is labelled above the session is above it too.
                raise Refuse("denied", f"a file {reason}, and {error}") from None
            if not matches_name(error.path, extent.confined.accept):
                fault = f"{shown_path(error.path, extent.grant.folder)} {reason}, and {error}"
                raise Refuse("denied", f"{fault}; move it, or name it under `accept` in the policy") from None
            watch.accepted.append(error.path)
            program = program.model_copy(update={"hidden": tuple(one for one in program.hidden if one != error.path)})


async def _prepare_spare(kernel: Kernel, watch: Watch, program: Program, namespaces: bool) -> None:
    """The session's next command is likely to have the same plan. A spare has opened nothing of the person's."""
    await trio.sleep(SPARE_PAUSE_SECONDS)
    table, (plan, order) = kernel.table, messages_for(kernel, program)
    keeper = kernel.keepers.of(watch.session, table.sandbox)
    with contextlib.suppress(OSError):
        await keeper.work(table.guards, None, lambda _, warden: warden.ask("note_spare", plan, namespaces))
        if keeper.spare is not None:
            keeper.spare.close()
        spare = keeper.spare = Running(kernel.keepers.warden(table.sandbox), plan)
        if program.waits:
            with contextlib.suppress(trio.ClosedResourceError):
                await spare.give(order)
