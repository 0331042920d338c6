"""`lockgate chat`: many turns in one session, with its label always in the prompt.

A turn that fails or is interrupted ends that turn alone.
"""

import functools
import re
import sys
from collections.abc import Awaitable, Callable

from lockgate.cli.editor import Editor, read_line
from lockgate.cli.interrupts import Interrupts
from lockgate.cli.labels import show_label
from lockgate.cli.options import Audience, Duration, Grants, Level, Places, Policy, Resume, State, new_app
from lockgate.cli.progress import Progress, show_answers, show_stopped
from lockgate.cli.prompt import terminal_prompt
from lockgate.cli.run import check_task, status_of
from lockgate.cli.screen import Aside, Screen, complain
from lockgate.cli.undo import show_undone
from lockgate.cli.waiting import WAITING
from lockgate.client import Kernel, Label, LockgateError, Session, UsageError
from lockgate.wording import action_words

COMMANDS = {
    "/new": "Start a fresh session, which has read nothing",
    "/label": "Show this session's label, and what caused each part",
    "/held": "List this session's held calls",
    "/undo": "Put back all that this session changed",
    "/continue": "Carry on a turn that was interrupted, or failed",
    "/help": "Show this",
    "/quit": "Leave, as Ctrl-D does",
}
_KEYS = "Ctrl-C stops a turn. Alt-Enter starts a new line. Up and Ctrl-R recall what you typed."
_COMMAND = r"/[A-Za-z?]+( .*)?"

Opener = Callable[[str | None], Awaitable[Session]]
Reader = Callable[[Label], Awaitable[str | None]]

app = new_app()


@app.command()
def chat(
    grant: Grants = None,
    duration: Duration = None,
    resume: Resume = None,
    level: Level = None,
    audience: Audience = None,
    policy: Policy = None,
    state: State = None,
) -> int:
    """Talk with the agent, for many turns in one session. Type /help there for its commands.

    With no terminal, each line of standard input is a turn in your own words, and calls that would ask are held.
    """
    places = Places(policy, state, for_owner=audience is None and resume is None)
    editing = sys.stdin.isatty() and sys.stderr.isatty()
    interrupts = Interrupts()
    with terminal_prompt(Aside(), wanted=editing) as prompt:

        async def open_session(kernel: Kernel, resume: str | None) -> Session:
            return await kernel.session(
                grant,
                duration=duration,
                level=level,
                audience=audience,
                resume=resume,
                on_ask=prompt,
                on_event=Progress(Screen(sys.stdout), Aside(), attended=bool(prompt)),
                warm=True,
            )

        async def converse() -> int:
            async with places.start() as kernel:
                opener = functools.partial(open_session, kernel)
                this = _Chat(kernel, places, interrupts, opener, await opener(resume))
                interrupts.conversing = editing
                status = await this.follow(Editor(COMMANDS).read if editing else read_line)
                return 0 if editing and not interrupts.leaving else status

        return interrupts.run(converse)


class _Chat:
    def __init__(
        self, kernel: Kernel, places: Places, interrupts: Interrupts, opener: Opener, session: Session
    ) -> None:
        self._kernel = kernel
        self._places = places
        self._interrupts = interrupts
        self._opener = opener
        self._session = session
        self._screen = Aside()

    async def follow(self, read: Reader) -> int:
        """Until the person leaves. The status is that of the last turn that did not end as done."""
        status = 0
        self._screen.entry("session", f"{self._session.id}. /help lists the commands, and Ctrl-D leaves.")
        try:
            while not self._interrupts.leaving:
                WAITING.show(None)
                self._gap()
                text = await read(self._session.label)
                if text is None or text.rstrip().lower() in ("/quit", "/exit"):
                    return status
                status = await self._obey(text) or status
            return self._interrupts.status
        finally:
            self._show_resume()

    async def _obey(self, text: str) -> int:
        try:
            if re.fullmatch(_COMMAND, text.rstrip()):
                return await self._command(text.rstrip().lower())
            if not text.strip():
                return 0
            check_task(text)
            return await self._turn(text)
        except LockgateError as error:
            complain(str(error))
            return 2 if isinstance(error, UsageError) else 1

    async def _turn(self, task: str) -> int:
        self._interrupts.session = self._session
        WAITING.show("for the kernel")
        try:
            outcome = await self._session.run(task)
        finally:
            self._interrupts.session = None
        show_stopped(self._screen, outcome, self._places)
        if outcome.status == "interrupted":
            self._screen.entry("stopped", "/continue carries this turn on.", "yellow")
        elif outcome.reason:
            complain(outcome.reason)
        return status_of(outcome)

    async def _command(self, command: str) -> int:
        match command:
            case "/continue":
                return await self._turn("")
            case "/new":
                await self._new()
            case "/label":
                show_label(self._screen, await self._label())
            case "/held":
                await self._held()
            case "/undo":
                show_undone(self._screen, await self._kernel.undo(self._session.id), self._places)
            case "/help" | "/?":
                self._help()
            case _:
                raise UsageError("that is not a command; /help lists them, and a space in front makes it a message")
        return 0

    async def _new(self) -> None:
        fresh = await self._opener(None)
        self._show_resume()
        self._session = fresh
        self._screen.entry("session", f"{fresh.id} is fresh, and knows nothing of the last.")

    async def _label(self) -> Label:
        """A held call that was approved somewhere else may have raised it."""
        for info in await self._kernel.sessions():
            if info.session == self._session.id:
                self._session.label = info.label
        return self._session.label

    async def _held(self) -> None:
        held = [ask for ask in await self._kernel.held() if ask.session == self._session.id]
        if not held:
            self._screen.say("No calls are held.")
        for ask in held:
            self._screen.entry("held", action_words(ask), "yellow")
            show_answers(self._screen, ask.id, self._places)

    def _help(self) -> None:
        for command, meaning in COMMANDS.items():
            self._screen.columns([(f"{command:<9}", "strong")], meaning)
        self._screen.columns([], _KEYS)

    def _show_resume(self) -> None:
        self._screen.command("resume", self._places.command("chat", "--resume", self._session.id))

    def _gap(self) -> None:
        if self._screen.terminal:
            self._screen.say()
