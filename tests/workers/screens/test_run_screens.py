from pathlib import Path

import pytest

from lockgate.capabilities.manifest import Plugin
from lockgate.capabilities.relayed import Screen, Screened
from lockgate.capabilities.requests import Failed
from lockgate.workers import plugins
from lockgate.workers.screens.run import run_screens

CARDS = Path(__file__).parents[3] / "examples/screens/cards.py"
CARD = "4111 " + "1111 1111 1111"


def run(path, *texts, stage="result"):
    return run_screens(plugins.load(Plugin(path=str(path))), Screen(stage=stage, tool="fetch", texts=texts))


@pytest.fixture
def written(tmp_path):
    def written(source):
        path = tmp_path / "mine.py"
        path.write_text("from lockgate.workers import *\n" + source)
        return path

    return written


def test_screens_pass_mask_and_drop_in_order(written):
    path = written(
        "@screen\ndef first(text): return text.replace('a', 'b')\n"
        "@screen\ndef second(text): return Drop(f'saw\\n{text}') if 'b' in text else None\n"
        "@screen\ndef third(text): return '' if text == 'y' else None\n"
    )
    assert run(path, "x", "a1", "y", "a2") == Screened(texts=("x", None, "", None), reason="saw b1")


def test_a_screen_runs_at_its_stages_and_may_ask_where_it_is(written):
    path = written("@screen(on='arguments')\ndef where(text, *, tool, stage): return f'{stage} {tool}'")
    assert run(path, "x", stage="arguments").texts == ("arguments fetch",)
    assert run(path, "x", stage="answer").texts == ("x",)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("", "has no screens"),
        ("@screen\ndef bad(text): return int(text)", "bad raised ValueError at line 3"),
        ("@screen\ndef bad(text): raise SystemExit(text)", "raised SystemExit"),
        ("@screen\ndef bad(): pass", "TypeError when called with a text"),
        ("@screen\ndef bad(text): return [text]", "returned list"),
        ("@screen\ndef bad(text): return False", "returned bool"),
        ("@screen\ndef bad(text): return Drop(None)", "reason is not a string"),
        ("@screen\ndef bad(text): return text * 200_000", "over the limit"),
        ("@screen(on=['results'])\ndef bad(text): pass", "one or more of input, result"),
        ("@screen(on=[])\ndef bad(text): pass", "one or more of input, result"),
    ],
)
def test_a_fault_fails_in_one_line_without_the_text(written, source, reason):
    report = run(written(source), "private words")
    assert isinstance(report, Failed)
    assert reason in report.reason
    assert "private" not in report.reason
    assert "\n" not in report.reason


def test_the_example_masks_cards_and_leaves_other_numbers():
    other = "order " + CARD[:-1] + "2"
    assert run(CARDS, f"Pay with {CARD}.", other).texts == ("Pay with [card ending 1111].", other)


def test_the_example_stops_a_call_that_carries_a_card():
    report = run(CARDS, CARD.replace(" ", ""), "hello", stage="arguments")
    assert report == Screened(texts=(None, "hello"), reason="the call to fetch holds a payment card number")
