"""Lets a guest draw on the person's terminal, and do nothing else with it.

Terminals obey sequences that read or set the clipboard, open files, and reply with text of the sender's choice, as if
it were typed. So only sequences that are known to draw, or to get a fixed reply, are passed on.
"""

import codecs
import re

MAX_SEQUENCE = 4_096
RESET = "\x1b[0m\x1b[?25h\x1b[?7h\x1b(B\x0f\x1b>\x1b[<99u\x1b[>4;0m" + "".join(
    f"\x1b[?{mode}l" for mode in (1, 1000, 1002, 1003, 1004, 1006, 2004, 2026, 2031, 2048)
)
"""Undoes the modes in which a terminal would go on reporting, or would hide what is shown next."""

_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_k][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*(?![\[\]PX^_k])[0-~])")
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_k][^\x07\x1b]*\x1b?|[ -/]*)")
_DRAWS = re.compile(
    r"\x1b(?:"
    r"\[[0-9;:]*[@-MPSTXZ`abd-gmrsu]|\[\?[0-9;]*[JK]|\[[0-9]* q"  # moving, erasing, colours, the cursor's shape
    r"|\[4[hl]|\[\?(?:(?:6|7|12|25|47|69|104[7-9]|202[67])(?:;|(?=[hl])))+[hl]"  # modes of the screen
    r"|\][02];[^\x00-\x1f\x7f-\x9f]{0,200}(?:\x07|\x1b\\)"  # the title
    r"|[78DEHM]|[()][0B]"
    r")"
)
_CAUSES_INPUT = re.compile(
    r"\x1b(?:"
    r"\[\??[56]n|\[[>=]?0?c|\[>0?q|\[\?[0-9]+\$p|\[1[468]t|\[\?996n"  # questions with fixed answers
    r"|\](?:1[0-2]|4;[0-9]+);\?(?:\x07|\x1b\\)"  # asking for colours
    r"|\[\?(?:(?:1|100[0-7]|2004|2031|2048)(?:;|(?=[hl])))+[hl]|\[[<=>?][0-9;]*u|\[>4(?:;[0-2])?m|[=>]"  # keys, mouse
    r")"
)
_CONTROLS = re.compile(r"[\x00-\x06\x10-\x1f\x80-\x9f]")
_OTHER_SCREEN = re.compile(r"\x1b\[\?(?:[0-9]+;)*(?:47|104[79])(?:;[0-9]+)*([hl])")


class Drawing:
    def __init__(self, *, reads_replies: bool) -> None:
        """Unless the keyboard is being read for the guest, a reply would be left for the person's shell."""
        self._reads_replies = reads_replies
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""
        self._on_other_screen = False

    def feed(self, data: bytes) -> bytes:
        """What of it may go to the terminal. The start of a sequence is held until its end comes."""
        text, self._held, kept, at = self._held + self._decoder.decode(data), "", [], 0
        while (start := text.find("\x1b", at)) >= 0:
            kept.append(_CONTROLS.sub("", text[at:start]))
            if found := _SEQUENCE.match(text, start):
                at = found.end()
                kept.append(self._sifted(found[0]))
            elif len(text) - start <= MAX_SEQUENCE and _UNFINISHED.fullmatch(text, start):
                self._held, at = text[start:], len(text)
            else:
                at = start + 1
        return "".join([*kept, _CONTROLS.sub("", text[at:])]).encode()

    def reset(self) -> bytes:
        return (("\x1b[?1049l" if self._on_other_screen else "") + "\x1b7\x1b[r\x1b8" + RESET).encode()

    def _sifted(self, sequence: str) -> str:
        if not (_DRAWS.fullmatch(sequence) or (self._reads_replies and _CAUSES_INPUT.fullmatch(sequence))):
            return ""
        if switched := _OTHER_SCREEN.fullmatch(sequence):
            self._on_other_screen = switched[1] == "h"
        return sequence
