"""The bundled shell tool. The kernel confines and runs the command; this words what came of it."""

import re
import signal
from collections.abc import Iterator

from lockgate.capabilities.shell import Ran
from lockgate.workers import Command, Denied, ToolError, tool

_FILE_REFUSED = re.compile(
    r"Permission denied|Operation not permitted|Read-only file system|EACCES|EROFS|resource busy"
)
_NO_NETWORK = re.compile(
    r"(?i)resolve (host|proxy)|name resolution|name or service not known|network is unreachable"
    r"|couldn't connect|connection refused|ENOTFOUND|EAI_AGAIN"
)


@tool
def shell(command: Command) -> str:
    """Run a command with bash, and get its output and exit status.

    It sees the granted folders and the system's programs, and no other files. Each call starts afresh,
    with no input and an empty home folder, and whatever it leaves running is stopped. The middle of
    a long output is left out.
    """
    try:
        ran = command.run()
    except Denied as refusal:
        raise ToolError(f"The command was refused: {refusal}") from None
    except OSError as fault:
        raise ToolError(f"The command failed: {fault}") from None
    gap = f"\n[{ran.omitted:,} bytes left out]\n" if ran.omitted else ""
    head, tail = (ran.head, ran.tail) if gap else (ran.head + ran.tail, b"")
    output = head.decode(errors="replace") + gap + tail.decode(errors="replace")
    notes = [f"[{note}]" for note in (_ending(ran), *ran.notes, *_hints(ran, output))]
    return "\n".join([output.removesuffix("\n"), *notes] if output else notes)


def _ending(ran: Ran) -> str:
    if ran.stopped is not None:
        return f"Stopped: it {ran.stopped}."
    return f"Killed: {signal.strsignal(-ran.status)}" if ran.status < 0 else f"Exit status {ran.status}"


def _hints(ran: Ran, output: str) -> Iterator[str]:
    yield from (f"A connection was refused: {reason}" for reason in ran.refusals)
    if not ran.refusals and _NO_NETWORK.search(output):
        yield (
            "Hosts are reached only through the proxy in HTTPS_PROXY; there is no DNS or UDP."
            if ran.networked
            else "The command has no network. It needs `hosts` under [shell], and with grants, --grant web:HOST."
        )
    if ran.hidden:
        yield "Hidden from the command: " + "; ".join(ran.hidden)
    if refused := next((line for line in output.splitlines() if _FILE_REFUSED.search(line)), None):
        yield (
            f"The sandbox may have refused this: {refused.strip()[:200]}. "
            f"The command can read {', '.join(ran.readable) or 'no folder'} "
            f"and write {', '.join(ran.writable) or 'no folder'}. "
            "Another needs `folders` under [shell], or --grant read:PATH or write:PATH."
        )
