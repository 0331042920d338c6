"""The bundled shell tools. The kernel confines and runs a command; these word what came of it."""

import os
import re
import signal
from collections.abc import Callable, Iterator

from lockgate.capabilities.scopes import beneath
from lockgate.capabilities.shell import MAX_WAIT, Ran
from lockgate.workers import Denied, ToolError, tool
from lockgate.workers.shell import BackgroundCommand, CommandToStop, ShellCommand

_FILE_REFUSED = re.compile(
    r"Permission denied|Operation not permitted|Read-only file system|EACCES|EROFS|resource busy"
)
_NO_NETWORK = re.compile(
    r"(?i)resolve (host|proxy)|name resolution|name or service not known|network is unreachable"
    r"|couldn't connect|connection refused|ENOTFOUND|EAI_AGAIN"
)


_LEFT_IN = re.compile(rb"\xffleft in\x00([^\x00]*)\x00([^\x00]*)\x00")
"""What `workers/keeper/shells.py` prints last: the first folder, and the one that the command was left in."""
FIRST_OUTPUT_SECONDS = 3


@tool
def shell(command: ShellCommand, background: bool = False, seconds: int = 0, folder: str = "") -> str:
    """Run a command with bash, and get its output and exit status.

    It sees the granted folders and the system's programs, and no other files. It starts in `folder`, by default
    where the last command ended; variables and the home folder do not carry over, and it has no input. `seconds`
    replaces the usual time limit. Whatever it leaves running is stopped, so start a server or a watcher with
    `background` and no `&`: it then lasts for the session, and later commands reach it on localhost.
    The middle of a long output is left out.
    """
    if seconds < 0 or "\n" in folder or "\0" in folder:
        raise ToolError("`seconds` cannot be negative, and `folder` must be one line.")
    seconds = seconds or (FIRST_OUTPUT_SECONDS if background else 0)
    ran, moved = _without_folder(_asked(lambda: command.run_in(folder or ".", seconds, background=background)))
    folder = folder if moved is None or background else moved
    return _report(ran) + ("" if folder in ("", ".") else f"\n[Working folder: {folder}]")


@tool
def shell_output(id: BackgroundCommand, seconds: int = 0) -> str:
    """Get what a background command has printed since you last looked. It waits `seconds` (at most 30) for some."""
    return _report(_without_folder(_asked(lambda: id.check(min(max(seconds, 0), MAX_WAIT))))[0])


@tool
def shell_stop(id: CommandToStop) -> str:
    """Stop a background command and all that it started, and get the rest of its output."""
    return _report(_without_folder(_asked(id.check))[0])


def _asked(request: Callable[[], Ran]) -> Ran:
    try:
        return request()
    except Denied as refusal:
        raise ToolError(f"The command was refused: {refusal}") from None
    except OSError as fault:
        raise ToolError(f"The command failed: {fault}") from None


def _without_folder(ran: Ran) -> tuple[Ran, str | None]:
    """Also gives where the next command starts, if it said. Its private folders have gone with it."""
    head, tail = (ran.head, ran.tail) if ran.omitted else (b"", ran.head + ran.tail)
    if (found := _LEFT_IN.search(tail)) is None:
        return ran, None
    first, last = (one.decode(errors="replace") for one in found.groups())
    ran = ran.model_copy(update={"head": head, "tail": tail[: found.start()] + tail[found.end() :]})
    if not last.isprintable() or "\ufffd" in last or not any(beneath(last, root) for root in ran.roots):
        note = "It ended outside the granted folders, so the working folder is the first one again."
        return ran.model_copy(update={"notes": (*ran.notes, *[note] * (last != first))}), ""
    return ran, os.path.relpath(last, first) if beneath(last, first) else last


def _report(ran: Ran) -> str:
    gap = f"\n[{ran.omitted:,} bytes left out]\n" if ran.omitted else ""
    head, tail = (ran.head, ran.tail) if gap else (ran.head + ran.tail, b"")
    output = head.decode(errors="replace") + gap + tail.decode(errors="replace")
    notes = [f"[{note}]" for note in (_ending(ran), *ran.notes, *_hints(ran, output))]
    return "\n".join([output.removesuffix("\n"), *notes] if output else notes)


def _ending(ran: Ran) -> str:
    if ran.running is not None:
        return f"Running in the background as {ran.running}. Use shell_output or shell_stop with that id."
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
