"""Reads the person's turns: from a line editor on their terminal, or a line at a time from standard input.

The editor's history is held in memory alone, so nothing that was typed is left on disk in the clear.
"""

import asyncio
import os
import sys
from collections.abc import Iterable

import trio
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output
from prompt_toolkit.shortcuts import CompleteStyle

from lockgate.capabilities.commands import MAX_TASK
from lockgate.cli.pastes import Message, Pastes
from lockgate.cli.text import line
from lockgate.client import Label, UsageError
from lockgate.wording import label_parts

_POLL_SECONDS = 0.1
_TOPICS_SHOWN = 3
_MAX_LINE_BYTES = 4 * MAX_TASK


class Editor:
    def __init__(self, commands: Iterable[str]) -> None:
        self._pastes = Pastes()
        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        keys.add(Keys.BracketedPaste)(lambda event: event.current_buffer.insert_text(self._pastes.add(event.data)))
        keys.add("backspace", filter=Condition(lambda: bool(self._paste_at_cursor())))(
            lambda event: event.current_buffer.delete_before_cursor(len(self._paste_at_cursor()))
        )
        self.input = create_input()
        self._editor: PromptSession[str] = PromptSession(
            history=InMemoryHistory(),
            key_bindings=keys,
            completer=WordCompleter(list(commands), sentence=True),
            complete_style=CompleteStyle.READLINE_LIKE,
            input=self.input,
            output=create_output(sys.stderr),
        )

    async def read(self, label: Label) -> Message | None:
        """The next turn, or None at Ctrl-D. Ctrl-C abandons the line."""
        # prompt_toolkit runs on asyncio, so it gets a thread.
        text = await trio.to_thread.run_sync(self._edit, label)
        await trio.lowlevel.checkpoint()
        return None if text is None else self._pastes.message(text)

    def _paste_at_cursor(self) -> str:
        return self._pastes.name_ending(self._editor.default_buffer.document.text_before_cursor)

    def _edit(self, label: Label) -> str | None:
        def watch() -> None:
            self._editor.app.create_background_task(self._watch())

        try:
            return self._editor.prompt(_prompt(label), handle_sigint=False, pre_run=watch)
        except KeyboardInterrupt:
            return ""
        except (EOFError, OSError):
            return None

    async def _watch(self) -> None:
        """When the chat is cancelled the editor must end by itself, so that it puts the terminal back."""
        try:
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                trio.from_thread.check_cancelled()
        except trio.Cancelled:
            if not self._editor.app.is_done:
                self._editor.app.exit(exception=EOFError())


async def read_line(label: Label) -> Message | None:
    """The next line of standard input, or None at its end. It takes the label only to match `Editor.read`."""
    data = await trio.to_thread.run_sync(_line, abandon_on_cancel=True)
    if len(data) > _MAX_LINE_BYTES:
        raise UsageError(f"a line is over the limit of {MAX_TASK:,} characters")
    try:
        return Message(data.decode("utf-8-sig").rstrip("\r\n")) if data else None
    except UnicodeDecodeError:
        raise UsageError("standard input is not UTF-8 text") from None


def _line() -> bytes:
    # Unbuffered, since a thread that is abandoned in a buffer's lock stops Python from exiting.
    with os.fdopen(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
        return stream.readline(_MAX_LINE_BYTES + 1)


def _prompt(label: Label) -> StyleAndTextTuples:
    more = len(label.topics) - _TOPICS_SHOWN
    topics = [*label.topics[:_TOPICS_SHOWN], *([f"+{more}"] if more > 0 else [])]
    words = line(label_parts(label.level, label.trusted, topics))
    clean = label.trusted and label.readers is None
    return [("ansigreen" if clean else "ansiyellow", f"{words} > ")]
