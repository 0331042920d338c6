"""`lockgate chat`: many turns in one session, with its label always in the prompt.

A turn that fails or is interrupted ends that turn alone.
"""

import contextlib
import re
import sys
from collections.abc import Awaitable, Callable

from lockgate.capabilities.events import Outcome
from lockgate.cli.chat_commands import Commands
from lockgate.cli.editor import Editor, read_line
from lockgate.cli.interrupts import Interrupts
from lockgate.cli.keyboard import Keyboard
from lockgate.cli.options import Audience, Duration, Grants, Level, Places, Policy, Resume, State, new_app
from lockgate.cli.pastes import Message
from lockgate.cli.progress import Progress, show_stopped
from lockgate.cli.prompt import Prompt
from lockgate.cli.run import check_task, status_of
from lockgate.cli.screen import Aside, Screen, complain
from lockgate.cli.waiting import WAITING
from lockgate.client import Kernel, Label, LockgateError, Session, UsageError
from lockgate.client.pruning import kept_open
from lockgate.wording import usage_words

COMMANDS = {
    "/diff": "Show how this session changed its files. /diff last: in the last turn",
    "/undo": "Put back what the last turn changed. /undo all: the whole session",
    "/grant": "List this session's grants, or add some, as in /grant write:. web:example.com",
    "/model": "List the model routes, or choose one by name. /model auto: the policy's order",
    "/compact": "Replace the conversation with a summary",
    "/new": "Start a fresh session, which has read nothing",
    "/label": "Show this session's label, and what caused each part",
    "/held": "List this session's held calls",
    "/continue": "Carry on a turn that was interrupted, or failed",
    "/help": "Show this",
    "/quit": "Leave, as Ctrl-D does",
}
_KEYS = "Esc or Ctrl-C stops a turn. Alt-Enter starts a new line. Up and Ctrl-R recall what you typed."
_ABOUT_GRANTS = "In this chat, /grant adds a grant between turns, and takes none away."
_COMMAND = r"(/[A-Za-z?]+)(?: +(.*))?"

Opener = Callable[[str | None], Awaitable[Session]]
Reader = Callable[[Label], Awaitable[Message | None]]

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

    async def converse() -> int:
        async with places.start() as kernel:
            editor = Editor(COMMANDS) if editing else None
            keyboard = Keyboard(editor.input, Aside(), kernel.pid, interrupts.stop_turn) if editor else None

            async def open_session(resume: str | None) -> Session:
                return await kernel.session(
                    grant,
                    duration=duration,
                    level=level,
                    audience=audience,
                    resume=resume,
                    on_ask=Prompt(keyboard.answer, Aside(), _ABOUT_GRANTS) if keyboard else None,
                    on_event=Progress(Screen(sys.stdout), Aside(), attended=editing),
                    warm=True,
                )

            this = _Chat(kernel, places, interrupts, keyboard, open_session, await open_session(resume))
            interrupts.conversing = editing
            status = await this.follow(editor.read if editor else read_line, resumed=resume is not None)
            return 0 if editing and not interrupts.leaving else status

    return interrupts.run(converse)


class _Chat:
    def __init__(
        self,
        kernel: Kernel,
        places: Places,
        interrupts: Interrupts,
        keyboard: Keyboard | None,
        opener: Opener,
        session: Session,
    ) -> None:
        self._kernel = kernel
        self._places = places
        self._interrupts = interrupts
        self._keyboard = keyboard
        self._opener = opener
        self._session = session
        self._screen = Aside()

    async def follow(self, read: Reader, *, resumed: bool) -> int:
        """Until the person leaves. The status is that of the last turn that did not end as done."""
        status = 0
        self._screen.entry("session", f"{self._session.id}. /help lists the commands, and Ctrl-D leaves.")
        try:
            if resumed and self._keyboard is not None:
                await self._commands().show_history()
            while not self._interrupts.leaving:
                WAITING.show(None)
                self._gap()
                with kept_open(self._kernel.state, self._session.id):
                    message = await read(self._session.label)
                if message is None or message.text.rstrip().lower() in ("/quit", "/exit"):
                    return status
                if message.text.strip():
                    async with self._keyboard.listening() if self._keyboard else contextlib.nullcontext():
                        status = (ended := await self._obey(message)) or status
                        if ended and self._keyboard is not None:
                            self._keyboard.hold_back()
            return self._interrupts.status
        finally:
            self._show_resume()

    async def _obey(self, message: Message) -> int:
        WAITING.show("for the kernel")
        try:
            if message.own_words is None and (command := re.fullmatch(_COMMAND, message.text.rstrip())):
                return await self._command(command[1].lower(), command[2] or "")
            check_task(message.text)
            return await self._turn(self._session.run(message.text, own_words=message.own_words))
        except LockgateError as error:
            complain(str(error))
            return 2 if isinstance(error, UsageError) else 1

    async def _turn(self, run: Awaitable[Outcome], *, compacts: bool = False) -> int:
        self._interrupts.session = self._session
        try:
            outcome = await run
        finally:
            self._interrupts.session = None
        self._gap()
        show_stopped(self._screen, outcome, self._places)
        if any("--grant" in one.reason for one in outcome.stopped):
            self._screen.entry("", _ABOUT_GRANTS, body="quiet")
        if outcome.status == "interrupted":
            words = "The conversation is not summarised." if compacts else "/continue carries this turn on."
            self._screen.entry("stopped", words, "yellow")
        elif outcome.reason:
            complain(outcome.reason)
        elif compacts:
            self._screen.entry("note", "A summary now stands for the conversation. The label stays as it is.")
        if self._screen.terminal and outcome.usage.turns:
            self._screen.entry("used", usage_words(outcome.usage), body="quiet")
        return status_of(outcome)

    async def _command(self, command: str, words: str) -> int:
        commands = self._commands()
        match command, words:
            case "/continue", "":
                return await self._turn(self._session.run(""))
            case "/compact", "":
                return await self._turn(self._session.compact(), compacts=True)
            case "/new", "":
                await self._new()
            case "/label", "":
                await commands.label()
            case "/held", "":
                await commands.held()
            case "/diff", _:
                await commands.diff(words)
            case "/undo", _:
                await commands.undo(words)
            case "/grant", _:
                await commands.grant(words)
            case "/model", _:
                await commands.model(words)
            case "/help" | "/?", "":
                self._help()
            case _:
                raise UsageError("that is not a command; /help lists them, and a space in front makes it a message")
        return 0

    def _commands(self) -> Commands:
        return Commands(self._kernel, self._session, self._screen, self._places)

    async def _new(self) -> None:
        fresh = await self._opener(None)
        self._show_resume()
        self._session = fresh
        self._screen.entry("session", f"{fresh.id} is fresh, and knows nothing of the last.")

    def _help(self) -> None:
        for command, meaning in COMMANDS.items():
            self._screen.columns([(f"{command:<9}", "strong")], meaning)
        self._screen.columns([], _KEYS)

    def _show_resume(self) -> None:
        self._screen.command("resume", self._places.command("chat", "--resume", self._session.id))

    def _gap(self) -> None:
        if self._screen.terminal:
            self._screen.say()
