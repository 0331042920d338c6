"""Carries the shell's working folder from one call to the next.

It becomes an argument before the call is decided, so a prompt shows it, and a held call runs where it would have.
"""

import re

from lockgate.capabilities.gating import Performed
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.requests import Returned
from lockgate.workers.gate.apply import Moved
from lockgate.workers.gate.calls.tool import Tool
from lockgate.workers.gate.context import Context

_LAST_LINE = re.compile(r"\n\[Working folder: (.{1,4096})\]\Z")
"""The tool's own note. A command's output never comes last."""


def with_folder(context: Context, tool: Tool, call: ToolCall) -> ToolCall:
    session, folder = context.session.history.shell_folder or (None, "")
    is_rerun = context.answered is not None and not context.delegated
    if not _is_shell(tool) or session != context.session.id or call.arguments.get("folder") or is_rerun:
        return call
    return ToolCall(tool=call.tool, arguments=call.arguments | {"folder": folder})


def note_folder(context: Context, tool: Tool, background: object, performed: Performed, text: str) -> None:
    """`text` is the result as the session is handed it, so the folder holds nothing that its label does not cover."""
    if _is_shell(tool) and not background and isinstance(performed.report, Returned) and not performed.report.error:
        found = _LAST_LINE.search(text)
        with context.session.change():
            context.apply(Moved((context.session.id, found[1]) if found else None))


def _is_shell(tool: Tool) -> bool:
    return tool.plugin is None and tool.spec.name == "shell"
