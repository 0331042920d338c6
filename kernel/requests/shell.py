"""The shell's broker: runs a handle's one command, confined and watched, and bounds its time and output."""

import functools
import os
import shutil
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import trio

from lockgate.capabilities.handles import Claims
from lockgate.capabilities.programs import Exit, Program
from lockgate.capabilities.reach import shown_path
from lockgate.capabilities.scopes import ShellScope
from lockgate.capabilities.shell import Ran, RunCommand
from lockgate.kernel.call import Call
from lockgate.kernel.permit import Permit
from lockgate.kernel.programs.extent import extent_of
from lockgate.kernel.programs.running import opened, proxy_for, started
from lockgate.kernel.programs.tether import Running
from lockgate.kernel.programs.watch import watched
from lockgate.kernel.secrets import Striker

KEPT_BYTES = 15_000
"""Of each end of the output."""
MAX_OUTPUT = 64 * 1024 * 1024
MAX_NAMED = 12

# Bash takes its command as input, so that it can be started ahead. The last byte, which no text holds, shows that
# the whole command came. It is one line, so that errors give the command's own line numbers.
_AWAIT_COMMAND = (
    "read -rN 2147483647 BASH_EXECUTION_STRING; "
    r"[[ $BASH_EXECUTION_STRING == *$'\377' ]] || exit 126; "
    r"BASH_EXECUTION_STRING=${BASH_EXECUTION_STRING%$'\377'}; "
    'cd -- "$1" || exit 126; shift; unset OLDPWD; SECONDS=0; eval -- "$BASH_EXECUTION_STRING"'
)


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
    return await run(await call.permit(claims, claims.scope), call, claims, claims.scope.command)


async def run(permit: Permit, call: Call, claims: Claims, command: str) -> Ran:
    kernel, grant, output = call.context.kernel, permit.grant, _Output()
    extent, seconds = extent_of("shell", grant, None), grant.table.resources["shell"].seconds or 0
    proxy = proxy_for(kernel, extent)
    program, given = _invocation(command, extent.starting_folder, seconds)
    async with watched(permit, call, extent, seconds) as watch:
        with opened(proxy, call, claims) as refusals:
            async with started(kernel, extent, watch, proxy, program) as running:
                ended = await _follow(running, given, output, Striker(kernel.secrets), seconds)

    def shown(paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(kernel.secrets.strike(shown_path(path, grant.folder))[:300] for path in list(paths)[:MAX_NAMED])

    hidden = Counter(reason for path, reason in watch.hidden.items() if path not in watch.accepted)
    return Ran(
        status=ended.code,
        stopped=ended.offence,
        head=output.head,
        omitted=output.size - len(output.head) - len(output.tail),
        tail=output.tail,
        readable=shown(extent.readable),
        writable=shown(extent.writable),
        hidden=tuple(
            f"1 path {why}" if count == 1 else f"each of {count:,} paths {why}" for why, count in hidden.items()
        ),
        networked=bool(extent.hosts or extent.services),
        refusals=tuple(map(kernel.secrets.strike, refusals)),
        notes=tuple(map(kernel.secrets.strike, watch.notes)),
    )


def _invocation(command: str, folder: str | None, seconds: int) -> tuple[Program, bytes]:
    """The program and its input."""
    bash, processors = _system()
    cpu_seconds = seconds * processors + 1
    if bash is None:
        return Program(argv=("/bin/sh", "-c", command), folder=folder, joins_errors=True, cpu_seconds=cpu_seconds), b""
    argv = (bash, "-c", _AWAIT_COMMAND, bash, folder or ".")
    return Program(argv=argv, waits=True, joins_errors=True, cpu_seconds=cpu_seconds), command.encode() + b"\xff"


@functools.cache
def _system() -> tuple[str | None, int]:
    return shutil.which("bash", path=os.defpath), os.cpu_count() or 1


async def _follow(running: Running, given: bytes, output: _Output, striker: Striker, seconds: int) -> Exit:
    """Secrets are struck before the output is cut, so that no cut leaves part of one."""
    with trio.move_on_after(seconds):
        await running.feed(given)
        async for data in running.stdout:
            output.add(striker.feed(bytes(data), last=False))
            if output.size > MAX_OUTPUT:
                return Exit(code=0, offence=f"printed more than {MAX_OUTPUT:,} bytes")
        output.add(striker.feed(b"", last=True))
        return await running.wait()
    return Exit(code=0, offence=f"ran for longer than {seconds} s, which is `seconds` under [shell]")
