"""One admitted request, and the ways of answering it."""

import contextlib
from dataclasses import dataclass
from urllib.parse import urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from lockgate.capabilities.events import Overview
from lockgate.client import Kernel, LockgateError, UsageError
from lockgate.dashboard.board import Board, Notice
from lockgate.dashboard.rendering import templates


class Glance(Overview):
    pulse: str
    """Changes whenever a page may have. The script reads its first two parts."""


@dataclass(frozen=True)
class Visit:
    request: Request

    @property
    def board(self) -> Board:
        board: Board = self.request.app.state.board
        return board

    @property
    def form(self) -> FormData:
        form: FormData = self.request.scope["form"]
        return form

    def posted(self, name: str) -> str:
        return str(self.form.get(name, ""))

    def asked(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def number(self, name: str) -> int | None:
        text = self.asked(name)
        if text and not (text.isascii() and text.isdigit() and len(text) < 10):
            raise UsageError(f"{name} should be a whole number of at most nine digits")
        return int(text) if text else None

    async def overview(self) -> Glance:
        """Taken before a page's own data, so that a change in between shows as a new pulse."""
        kernel, cards = await self.board.kernel(), ""
        counts = await kernel.overview()
        held = counts.held
        # A held call can expire, and its file or the policy can change, with no new row in the ledger.
        with contextlib.suppress(LockgateError):
            if held:
                held = len(asks := await kernel.held())
                changed = sum(bool(ask.change and ask.change.changed_since) for ask in asks)
                cards = f"{changed}.{(await self.board.policy_file()).version}"
        await self._drop_forgotten(kernel)
        parts = held, counts.forgotten, counts.rows, counts.sessions, self.board.checks.finished, cards
        return Glance(**{**dict(counts), "held": held, "pulse": ".".join(map(str, parts))})

    async def _drop_forgotten(self, kernel: Kernel) -> None:
        """Any front end may have forgotten the session that this page's notice is about."""
        notice = self.board.notices.get(self.asked("notice"))
        if notice and notice.session and (await kernel.sessions(1, session=notice.session))[0].forgotten:
            self.board.notices.drop(lambda one: one.session == notice.session)

    def page(self, template: str, overview: Glance, status: int = 200, /, **values: object) -> Response:
        notice = self.board.notices.get(self.asked("notice"))
        return self.render(template, status, held=overview.held, pulse=overview.pulse, notice=notice, **values)

    def render(self, template: str, status: int, /, **values: object) -> Response:
        access = self.board.access
        page = templates().get_template(template).render(root=access.root, csrf=access.csrf, **values)
        return HTMLResponse(page, status)

    def go(self, path: str, notice: Notice | None = None) -> Response:
        """A form is answered with a redirect, so that reloading does not post it again."""
        query = f"?{urlencode({'notice': self.board.notices.keep(notice)})}" if notice else ""
        return RedirectResponse(f"{self.board.access.root}{path}{query}", 303)
