"""What a bundled file tool's call would change, for its prompt. None of it goes to a model."""

from lockgate.capabilities.diffs import FileChange, file_change
from lockgate.capabilities.gating import Survey, Surveyed
from lockgate.capabilities.scopes import FileScope
from lockgate.capabilities.stored.effects import FILE_TOOLS
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.calls.screening import masked
from lockgate.workers.gate.context import Context

MAX_COMPARED = 1_000_000


def change_of(context: Context, plan: Plan) -> FileChange | None:
    scope = plan.loans[0].scope if plan.loans else None
    if plan.tool.plugin is not None or plan.request.tool not in FILE_TOOLS or not isinstance(scope, FileScope):
        return None
    found = context.kernel.ask(Survey(scope=scope, text_bytes=MAX_COMPARED), Surveyed)
    present = None if found.text is None or "\0" in found.text else masked(context, found.text)
    match plan.arguments:
        case {"content": str(content)} if found.stamp is None:
            change = file_change(scope.path, "creates", "", content)
        case {"content": str(content)}:
            change = file_change(scope.path, "replaces", present or "", content, compared=present is not None)
        case {"old": str(old), "new": str(new)}:
            # These are the arguments with which the tool is sure to do what `str.replace` does.
            plain = plan.arguments.get("encoding") is None and "\r" not in old + new
            text = present.replace("\r\n", "\n") if present is not None and plain else ""
            if old and old in text and "\r" not in text and _is_unambiguous(text, old, plan):
                change = file_change(scope.path, "edits", text, text.replace(old, new))
            else:
                change = file_change(scope.path, "edits", old + "\n", new + "\n", compared=False)
        case _:
            return None
    return change.model_copy(update={"stamp": found.stamp})


def _is_unambiguous(text: str, old: str, plan: Plan) -> bool:
    return plan.arguments.get("replace_all") is True or text.find(old) == text.rfind(old)
