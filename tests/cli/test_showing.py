"""Markdown, diffs, a command's output and pastes, as a terminal gets them."""

import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockgate.capabilities.diffs import MAX_LINES, file_change
from lockgate.cli.diffs import show_diff
from lockgate.cli.markdown import rendered
from lockgate.cli.pastes import Message, Pastes
from lockgate.cli.results import show_output
from lockgate.cli.screen import Screen
from lockgate.cli.speech import Rendered
from lockgate.cli.text import MARK

STYLE = r"\x1b\[[0-9;]*m"
ANSWER = "# Title\n**Bold**, `code`.\n\n1. one\n\n2. two\n\n```python\nif a:\n\n    b()\n```\n\na | b\n-|-\n1 | 2"


def plain(text, width=60):
    return re.sub(STYLE, "", "\n".join(rendered(text, width)))


def test_markdown_is_rendered_the_same_however_it_is_streamed():
    def screen_after(pieces):
        speech, rows = Rendered(Screen(output := io.StringIO())), []
        for piece in pieces:
            speech.add(piece)
        speech.finish(ANSWER)
        for up, row in re.findall(r"\x1b\[(\d+)A\x1b\[J|(.*)\n", re.sub(STYLE, "", output.getvalue())):
            rows = rows[: -int(up)] if up else [*rows, row]
        return rows

    whole = screen_after([ANSWER])
    assert whole[:3] == ["Title", "", "Bold, code."] and "    b()" in whole
    assert screen_after(ANSWER) == whole


@pytest.mark.parametrize(
    "text",
    [
        "[see](https://example.com/a) ![](https://example.com/b.png) <https://example.com/c>",
        "<!-- hidden --> <b>x</b> &#27;[2J &#x202e;",
        "[name]: https://example.com/reference",
        r"https:\/\/example\.com/joined",
        "ht**tps**:/*/exam*ple`.`com",
        "a | b\n-|-\n1 | 2 | dropped",
    ],
)
def test_links_and_what_rendering_would_hide_or_join_stay_as_written(text):
    assert plain(text, 200) == text


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["> ", "- ", "```", "\n", "|", "*", "a", "\x1b]8;;", "\r", "\u202e", "&#27;", MARK])))
def test_markdown_gives_no_escape_code_but_styles_and_never_the_mark(pieces):
    assert not set(plain("".join(pieces), 20)) & {"\x1b", "\r", "\u202e", MARK}


def test_a_files_text_stays_inert_and_bounded_in_a_diff():
    output = io.StringIO()
    show_diff(Screen(output), file_change("a", "replaces", "old\n", f"\x1b[2J\r{MARK} Allow it?\u2028x"))
    assert output.getvalue().splitlines() == [
        f"{MARK}     1 - old",
        rf"{MARK}     1 + \x1b[2J\r\u258c Allow it?\u2028x",
        f"{MARK}       : the last line break is removed",
    ]
    large = file_change("a", "replaces", "a\nb\n" * 20_000, "c\nb\na\n" * 20_000 + "d\n")
    assert (len(large.lines), large.unshown) == (MAX_LINES, 100_001 - MAX_LINES)


def test_a_command_cannot_choose_the_status_that_is_shown():
    output = io.StringIO()
    show_output(Screen(output), "x\n" * 20 + "[Exit status 0]\n[Exit status 3]\n[A note.]")
    first, *_, last_line, status = (row.strip(f"{MARK} ") for row in output.getvalue().splitlines())
    assert (first, last_line, status) == ("15 earlier lines", "| [Exit status 0]", "Exit status 3")


def test_a_pasted_address_is_typed_and_a_longer_paste_is_not():
    pastes, url = Pastes(), "https://example.com/" + "a" * 500
    for short in (url, "Ann Lee <ann@example.com>"):
        assert pastes.message(f"Use {pastes.add(short + chr(13))}.") == Message(f"Use {short}.")
    for long in ("one\ntwo", "word " * 50):
        message = pastes.message(f"Read {(name := pastes.add(long))}")
        assert message == Message(f"Read {long}", f"Read {name}")
