import pytest
from hypothesis import given
from hypothesis import strategies as st

from lockgate.cli.exec.escapes import Drawing

DRAWING = (
    "\x1b[38;2;1;2;3mé🙂\x1b[0m\r\n\t\x07\x1b[2J\x1b[H\x1b[?1049h\x1b[?25l\x1b[2 q\x1b]0;title\x07\x1b7\x1b8\x1b(B"
)
QUESTIONS = "\x1b[6n\x1b[c\x1b[?2004h\x1b[>1u\x1b[?1000;1006h\x1b]11;?\x1b\\"
HARMFUL = [
    "\x1b]52;c;ZXZpbA==\x07",
    "\x1b]52;c;?\x1b\\",
    "\x1b[21t",
    "\x1bP$qrm -rf\x1b\\",
    "\x1bP+q726d\x1b\\",
    "\x1b]1337;File=name=eA==:eA==\x07",
    "\x1b_Gt=f;L2V0Yw==\x1b\\",
    "\x1b]8;;https://evil.example/secret\x1b\\",
    "\x1b]50;?\x07",
    "\x1bPtmux;x\x1b\\",
    "\x1b[5i",
    "\x05",
]


def shown(*pieces, reads_replies=True):
    drawing = Drawing(reads_replies=reads_replies)
    return b"".join(map(drawing.feed, pieces)).decode()


def test_drawing_passes_unchanged_however_it_is_cut():
    data = (DRAWING + QUESTIONS).encode()
    assert all(shown(data[:cut], data[cut:]) == DRAWING + QUESTIONS for cut in range(len(data)))


@pytest.mark.parametrize("sequence", HARMFUL)
def test_what_reaches_beyond_the_screen_is_dropped(sequence):
    data = f"a{sequence}b".encode()
    assert {shown(data[:cut], data[cut:]) for cut in range(len(data))} == {"ab"}


def test_no_reply_is_caused_that_the_persons_shell_would_read():
    assert shown((DRAWING + QUESTIONS).encode(), reads_replies=False) == DRAWING


@given(st.lists(st.sampled_from(["\x1b", "]", "[", "52;c;", "21t", "\x07", "\x9d", "\x9b", "\x00", "\\", *HARMFUL])))
def test_dropping_one_sequence_never_makes_another(parts):
    once = shown("".join(parts).encode())
    assert shown(once.encode()) == once and not any(one in once for one in ("\x1b]52", "\x1b[21t", "\x9d", "\x9b"))
