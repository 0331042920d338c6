"""Runs a handle's one command, confined and watched, or starts it in the background and later reports on it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import trio

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.programs import Exit
from lockgate.capabilities.reach import shown_path
from lockgate.capabilities.scopes import BackgroundScope, ShellScope
from lockgate.capabilities.shell import MAX_WAIT, CheckCommand, Ran, RunCommand
from lockgate.kernel.call import Call
from lockgate.kernel.programs.background import Background
from lockgate.kernel.programs.extent import GrantedExtent, extent_of
from lockgate.kernel.programs.output import Output
from lockgate.kernel.programs.proxy import Proxy
from lockgate.kernel.programs.running import started
from lockgate.kernel.programs.watch import POLL_SECONDS, label_of, watched
from lockgate.kernel.secrets import Striker

MAX_NAMED = 12
MAX_IN_A_SESSION, MAX_IN_ALL = 8, 64
"""Background commands. One that has ended counts until that has been read."""


async def run_command(call: Call, request: RunCommand) -> Ran:
    claims = call.present(request.handle)
    if not isinstance(scope := claims.scope, ShellScope):
        raise call.stop("handle", "That is not a command's handle.")
    if call.order.source.of != "bundled" and request != RunCommand(handle=request.handle):
        raise call.stop("handle", "Only the shell tool chooses how a command runs, since its prompt shows that.")
    permit, kernel, session = await call.permit(claims, scope), call.context.kernel, call.context.session.id
    extent, output = extent_of("shell", permit.grant), Output()
    own = [one for one in kernel.backgrounds.commands.values() if one.session == session]
    # It can talk to them, so each side takes the other's label.
    async with kernel.backgrounds.paused(own.__contains__):
        for one in (one for one in own if isinstance(one, Background) and not one.ended.is_set()):
            call.has_read(one.call.read_so_far)
    if request.background:
        if len(own) >= MAX_IN_A_SESSION or len(kernel.backgrounds.commands) >= MAX_IN_ALL:
            raise Refuse("failed", "there are too many background commands; stop one first")
        (new := Background(call, extent)).call.has_read(call.read_so_far)
        kernel.backgrounds.commands[new.call.id] = new
        kernel.background.start_soon(new.live, permit, scope, request.folder)
        return await _report_on(call, new, min(request.seconds or 0, MAX_WAIT))
    proxy, seconds = Proxy(kernel, extent.name, extent.services), request.seconds or extent.seconds
    if seconds > extent.entry.max_seconds:
        raise Refuse(
            "failed", f"it may ask for at most {extent.entry.max_seconds} s, which is `max_seconds` under [shell]"
        )
    ended = Exit(code=0, offence=f"ran for longer than {seconds} s, which is `seconds` in the call or under [shell]")
    with kernel.backgrounds.group(session, call.id, found=False) as group:
        async with watched(permit, call, extent := replace(extent, group=group), extent.seconds) as watch:
            with proxy.open_for(call, claims) as refusals:
                async with started(kernel, extent.lasting(seconds), watch, proxy) as running:
                    with call.context.stopwatch.move_on_after(seconds):
                        offence = await output.collect(running, request.folder, scope.command, Striker(kernel.secrets))
                        ended = offence or await running.wait()
    hidden = Counter(reason for path, reason in watch.hidden.items() if path not in running.unhidden)
    return _ran(call, extent, ended, output, refusals, watch.notes, hidden)


async def check_command(call: Call, request: CheckCommand) -> Ran:
    claims = call.present(request.handle)
    if not isinstance(claims.scope, BackgroundScope):
        raise call.stop("handle", "That is not a background command's handle.")
    await call.permit(claims, claims.scope)
    found = call.context.kernel.backgrounds.commands.get(claims.scope.id)
    if not isinstance(found, Background) or found.session != call.context.session.id:
        raise Refuse("failed", "this session has no background command with that id")
    if claims.scope.stop:
        await found.stop()
    return await _report_on(call, found, request.seconds)


async def _report_on(call: Call, command: Background, seconds: int) -> Ran:
    """Once it has something new to say, or has ended."""
    context, its, output = call.context, command.call, command.output
    with trio.move_on_after(seconds):
        while not (output.size or command.refusals or command.life.cancel_called or command.ended.is_set()):
            await trio.sleep(POLL_SECONDS / 2)
    with trio.move_on_after(math.inf if command.life.cancel_called else 2 * POLL_SECONDS):
        await command.ended.wait()
    while its.context.spending.set_aside:
        await context.tell_set_aside(its.context.spending.set_aside.pop(0))
    call.has_read(context.join(its.read_so_far, label_of(context.kernel, its.id)))
    call.read_own_writing = True
    ran = _ran(call, command.extent, command.exit, output, command.refusals, command.notes, {})
    for taken in (vars(output), command.refusals, command.notes):
        taken.clear()
    if not command.ended.is_set():
        return ran.model_copy(update={"running": its.id})
    context.kernel.backgrounds.commands.pop(its.id, None)
    return ran


def _ran(
    call: Call,
    extent: GrantedExtent,
    ended: Exit,
    output: Output,
    refusals: Iterable[str],
    notes: Iterable[str],
    hidden: Mapping[str, int],
) -> Ran:
    strike = call.context.kernel.secrets.strike

    def shown(paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(strike(shown_path(path, extent.grant.folder))[:300] for path in list(paths)[:MAX_NAMED])

    return Ran(
        status=ended.code,
        stopped=ended.offence and strike(ended.offence),
        head=output.head,
        omitted=output.size - len(output.head) - len(output.tail),
        tail=output.tail,
        readable=shown(extent.readable),
        writable=shown(extent.writable),
        roots=tuple(map(strike, extent.readable[:MAX_NAMED])),
        hidden=tuple(
            f"1 path {why}" if count == 1 else f"each of {count:,} paths {why}" for why, count in hidden.items()
        ),
        networked=bool(extent.hosts or extent.services),
        refusals=tuple(map(strike, refusals)),
        notes=tuple(map(strike, notes)),
    )
