"""The chat's commands that look at its session, or change it, without a turn."""

import shlex

from lockgate.capabilities.grants import DEFAULTS
from lockgate.capabilities.reach import shown_path
from lockgate.cli.diffs import show_diff
from lockgate.cli.labels import show_label
from lockgate.cli.options import Places
from lockgate.cli.progress import show_answers
from lockgate.cli.screen import Screen
from lockgate.cli.speech import speech_for
from lockgate.cli.undo import by_repository, show_undone
from lockgate.client import Kernel, Session, UsageError
from lockgate.wording import action_words, count, cut

_TURNS_ON_RESUME = 3
_DONE = {"creates": "new", "replaces": "changed", "edits": "changed", "removes": "removed"}


class Commands:
    """`words` are what was typed after a command's name."""

    def __init__(self, kernel: Kernel, session: Session, screen: Screen, places: Places) -> None:
        self._kernel, self._session, self._screen, self._places = kernel, session, screen, places

    async def label(self) -> None:
        show_label(self._screen, (await self._session.info()).label)

    async def held(self) -> None:
        held = [ask for ask in await self._kernel.held() if ask.session == self._session.id]
        if not held:
            self._screen.say("No calls are held.")
        for ask in held:
            self._screen.entry("held", action_words(ask), "yellow")
            show_answers(self._screen, ask.id, self._places)

    async def diff(self, words: str) -> None:
        last_turn, info = _is_given("/diff", "last", words), await self._session.info()
        if info.audience is not None:
            raise UsageError(
                f"this session is for the audience {info.audience}, which may not be cleared for its files"
            )
        changes = await self._kernel.changes(info.session, last_turn=last_turn)
        if not changes:
            self._screen.say(f"No file differs from before {'the last turn' if last_turn else 'this session'}.")
        for one in changes:
            size = f"+{one.added:,} -{one.removed:,}" if one.compared else "too large or not text, so not compared"
            self._screen.entry(
                _DONE[one.effect], f"{shown_path(one.path, info.folder)} ({size})", "cyan", body="strong"
            )
            show_diff(self._screen, one)

    async def undo(self, words: str) -> None:
        everything = _is_given("/undo", "all", words)
        undone = by_repository(await self._kernel.undo(self._session.id, last_turn=not everything))
        more = "" if everything else " from the last turn. /undo all goes back to the start of the session"
        show_undone(self._screen, undone, self._places, f"Nothing to undo{more}.")

    async def grant(self, words: str) -> None:
        try:
            wanted = shlex.split(words)
        except ValueError as error:
            raise UsageError(f"cannot read those grants: {str(error).lower()}") from None
        if wanted:
            await self._session.grant(*wanted)
        grants = (await self._session.info()).grants
        for one in (DEFAULTS,) if grants is None else grants or ("nothing",):
            self._screen.entry("grant", "all that the policy gives to every task" if one == DEFAULTS else one)

    async def model(self, words: str) -> None:
        routes = await self._session.routes()
        if words:
            await self._session.choose_route(None if words == "auto" and words not in routes else words)
        info = await self._session.info()
        cleared = [name for name, (_, is_cleared) in routes.items() if is_cleared]
        in_use = info.route if info.route in cleared else next(iter(cleared), None)
        for name, (model, _) in routes.items():
            note = "" if name in cleared else f", not cleared for {info.label.level}"
            chosen = ", your choice" if name == info.route else ""
            heading, text = "in use" if name == in_use else "", f"{name} ({model}){chosen}{note}"
            self._screen.entry(heading, text, "green", body="quiet" if note else "plain")

    async def show_history(self) -> None:
        """Earlier answers were released to the owner, or under a lower label, so no other audience gets them."""
        if (await self._session.info()).audience is not None:
            return
        for exchange in await self._session.history(_TURNS_ON_RESUME):
            first, *rest = exchange.task.split("\n")
            self._screen.say()
            if exchange.task:
                more = f" (and {count(len(rest), 'more line')})" if rest else ""
                self._screen.entry("you", cut(first, 300) + more, body="strong")
            if exchange.answer is None:
                self._screen.entry("", "That turn gave no answer.", body="quiet")
            speech_for(self._screen, self._screen).finish(exchange.answer)


def _is_given(command: str, option: str, words: str) -> bool:
    if words.lower() not in ("", option):
        raise UsageError(f"type {command} or {command} {option}")
    return bool(words)
