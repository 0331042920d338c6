"""Runs a handle's one command, confined and watched, and bounds its time and output."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.programs import Exit
from lockgate.capabilities.reach import shown_path
from lockgate.capabilities.scopes import ShellScope
from lockgate.capabilities.shell import Ran, RunCommand
from lockgate.kernel.call import Call
from lockgate.kernel.programs.extent import extent_of
from lockgate.kernel.programs.proxy import Proxy
from lockgate.kernel.programs.running import started
from lockgate.kernel.programs.tether import Running
from lockgate.kernel.programs.watch import watched
from lockgate.kernel.secrets import Striker

KEPT_BYTES = 15_000
"""Of each end of the output."""
MAX_OUTPUT = 64 * 1024 * 1024
MAX_NAMED = 12


@dataclass
class _Output:
    head: bytes = b""
    tail: bytes = b""
    size: int = 0

    def add(self, data: bytes) -> None:
        room = KEPT_BYTES - len(self.head)
        self.head, self.tail = self.head + data[:room], (self.tail + data[room:])[-KEPT_BYTES:]
        self.size += len(data)


async def run_command(call: Call, request: RunCommand) -> Ran:
    claims = call.present(request.handle)
    if not isinstance(claims.scope, ShellScope):
        raise call.stop("handle", "That is not a command's handle.")
    if call.order.source.of != "bundled" and request != RunCommand(handle=request.handle):
        raise call.stop("handle", "Only the shell tool chooses how a command runs, since its prompt shows that.")
    permit, command = await call.permit(claims, claims.scope), f"{request.folder}\n{claims.scope.command}"
    kernel, grant, output = call.context.kernel, permit.grant, _Output()
    extent = extent_of("shell", grant)
    proxy, seconds = Proxy(kernel, extent.name, extent.services), request.seconds or extent.seconds
    if seconds > (most := extent.entry.max_seconds):
        raise Refuse("failed", f"it may ask for at most {most} s, which is `max_seconds` under [shell]")
    async with watched(permit, call, extent, extent.seconds) as watch:
        with proxy.open_for(call, claims) as refusals:
            async with started(kernel, extent.lasting(seconds), watch, proxy) as running:
                ended = await _follow(call, running, command, output, seconds)

    def shown(paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(kernel.secrets.strike(shown_path(path, grant.folder))[:300] for path in list(paths)[:MAX_NAMED])

    hidden = Counter(reason for path, reason in watch.hidden.items() if path not in running.unhidden)
    return Ran(
        status=ended.code,
        stopped=ended.offence,
        head=output.head,
        omitted=output.size - len(output.head) - len(output.tail),
        tail=output.tail,
        readable=shown(extent.readable),
        writable=shown(extent.writable),
        roots=tuple(map(kernel.secrets.strike, extent.readable[:MAX_NAMED])),
        hidden=tuple(
            f"1 path {why}" if count == 1 else f"each of {count:,} paths {why}" for why, count in hidden.items()
        ),
        networked=bool(extent.hosts or extent.services),
        refusals=tuple(map(kernel.secrets.strike, refusals)),
        notes=tuple(map(kernel.secrets.strike, watch.notes)),
    )


async def _follow(call: Call, running: Running, command: str, output: _Output, seconds: int) -> Exit:
    """Secrets are struck before the output is cut, so that no cut leaves part of one."""
    striker = Striker(call.context.kernel.secrets)
    with call.context.stopwatch.move_on_after(seconds):
        await running.feed(command.encode() + b"\xff")  # no text holds that byte, so it shows the end
        async for data in running.stdout:
            output.add(striker.feed(bytes(data), last=False))
            if output.size > MAX_OUTPUT:
                return Exit(code=0, offence=f"printed more than {MAX_OUTPUT:,} bytes")
        output.add(striker.feed(b"", last=True))
        return await running.wait()
    return Exit(code=0, offence=f"ran for longer than {seconds} s, which is `seconds` in the call or under [shell]")
