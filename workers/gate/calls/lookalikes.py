"""A path that is missing stands for the one that looks the same. It is found before the call is decided.

So the decision, the prompt and the handle are all for the real file. The kernel offers only what a listing would show.
"""

import re
import unicodedata

from lockgate.capabilities.gating import Locate, Surveyed
from lockgate.capabilities.scopes import FileScope, FolderScope
from lockgate.workers.gate.context import Context

_MAX_STEPS = 16
"""Names in one path that can each be mended."""
_SHAPES = ("<compat>", "<noBreak>", "<wide>", "<narrow>")
"""Unicode's other equivalents, such as a raised or circled digit, look different."""
_UNSEEN = re.compile(r"[\xad\u061c\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe0e\ufe0f\ufeff]")
_MARKS = {"'": "\u2018\u2019\u2032", '"': "\u201c\u201d", "-": "\u2010\u2012\u2013\u2014\u2212", ":": "\u2236\ua789"}
_PLAIN = {ord(mark): plain for plain, marks in _MARKS.items() for mark in marks}


def as_meant(context: Context, request: Locate) -> Surveyed:
    """Raises ValueError if several look the same."""
    found = context.kernel.ask(request, Surveyed)
    for _ in range(_MAX_STEPS):
        assert isinstance(found.scope, FileScope | FolderScope)
        paths = [one for one in found.similar if _look(one) == _look(found.scope.path) and _may_know(context, one)]
        if len(paths) > 1:
            raise ValueError("several names look like that one; list their folder, and give one exactly")
        if not paths:
            break
        match = context.kernel.ask(Locate(name=paths[0], use=request.use), Surveyed)
        if match.bounds.barred is not None:
            break
        found = match
    return found


def _may_know(context: Context, path: str) -> bool:
    """A denial names the real file and raises no label, so it must not show that a sensitive one exists."""
    label, policy = context.kernel.ask(Locate(name=path, use="read"), Surveyed).bounds.label, context.policy
    usual = min(policy.usual, context.ceiling, key=policy.levels.rank)
    return label is not None and not all(
        policy.levels.above(label.level, one) for one in (usual, context.session.label.level)
    )


def _look(path: str) -> list[str]:
    shaped = (
        unicodedata.normalize("NFKD", one) if unicodedata.decomposition(one).startswith(_SHAPES) else one
        for one in path
    )
    plain = _UNSEEN.sub("", unicodedata.normalize("NFD", "".join(shaped))).translate(_PLAIN)
    return [" ".join(name.split()) for name in plain.split("/")]
