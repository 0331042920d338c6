"""Puts texts through a plugin's screens. Any fault fails the whole order, and no failure quotes a text."""

import inspect
from collections.abc import Sequence

from lockgate.capabilities.frames import ProtocolError, encode
from lockgate.capabilities.relayed import Screen, Screened
from lockgate.capabilities.requests import MAX_ITEMS, MAX_RESULT, Failed
from lockgate.workers.errors import MAX_REASON, ToolError, failed, well_formed
from lockgate.workers.plugins import Loaded
from lockgate.workers.screens.declare import DeclaredScreen, Drop


def run_screens(loaded: Loaded, order: Screen) -> Screened | Failed:
    if loaded.failure:
        return loaded.failure
    if not loaded.screens:
        return failed("The plugin has no screens. Put @screen, from lockgate.workers, on a function.")
    if len(order.texts) > MAX_ITEMS:
        return failed(f"There are {len(order.texts):,} texts to screen; the limit is {MAX_ITEMS:,}.")
    screens = [screen for screen in loaded.screens if order.stage in screen.stages]
    try:
        return _report([_through(screens, text, order) for text in order.texts])
    except ToolError as error:
        return failed(str(error))


def _through(screens: Sequence[DeclaredScreen], text: str, order: Screen) -> str | Drop:
    """Each screen sees what the one before it left."""
    for screen in screens:
        match _call(screen, text, order):
            case None:
                pass
            case str() as replacement:
                text = well_formed(replacement)
            case Drop(reason=str()) as drop:
                return drop
            case other:
                kind = "a Drop whose reason is not a string" if isinstance(other, Drop) else type(other).__name__
                raise ToolError(f"The screen {screen.name} returned {kind}. It must return None, a string or Drop.")
    return text


def _call(screen: DeclaredScreen, text: str, order: Screen) -> object:
    try:
        wanted = inspect.signature(screen.function).parameters
        offered = {"stage": order.stage, "tool": order.tool}
        return screen.function(text, **{name: value for name, value in offered.items() if name in wanted})
    except BaseException as error:
        # An exception's message may quote the text, so only its type and line are reported.
        inside = error.__traceback__ and error.__traceback__.tb_next
        place = f"at line {inside.tb_lineno}" if inside else "when called with a text"
        raise ToolError(f"The screen {screen.name} raised {type(error).__name__} {place}.") from None


def _report(outcomes: Sequence[str | Drop]) -> Screened:
    texts = tuple(None if isinstance(one, Drop) else one for one in outcomes)
    if any(text is not None and len(text) > MAX_RESULT for text in texts):
        raise ToolError(f"A screened text is over the limit of {MAX_RESULT:,} characters.")
    reasons = (" ".join(well_formed(one.reason).split())[:MAX_REASON] for one in outcomes if isinstance(one, Drop))
    report = Screened(texts=texts, reason=next(reasons, None))
    try:
        encode(report)
    except ProtocolError as error:
        raise ToolError(f"The screened texts are too large: {error}.") from None
    return report
