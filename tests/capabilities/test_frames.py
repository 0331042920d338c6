"""Frames come out as they went in, however the stream is cut, and a bad one is refused in one line."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockgate.capabilities.frames import MAX_FRAME, FrameDecoder, ProtocolError, encode, holds_more_values
from lockgate.capabilities.relayed import RELAYED, Say
from lockgate.capabilities.replies import Chunk
from lockgate.capabilities.requests import FROM_WORKER, Failed, Stage

messages = st.builds(Stage, data=st.binary()) | st.builds(Failed, reason=st.text())


@given(st.lists(messages, max_size=5), st.lists(st.integers(0, 300)))
def test_messages_survive_being_cut_anywhere(sent, cuts):
    stream, decoder, received = b"".join(map(encode, sent)), FrameDecoder(), []
    for start, end in itertools.pairwise([0, *sorted(cuts), None]):
        decoder.feed(stream[start:end])
        received += map(FROM_WORKER.decode, iter(decoder.take, None))
    assert received == sent


def test_nothing_comes_out_before_the_last_byte():
    decoder, taken = FrameDecoder(limit=3), []
    for byte in b"\0\0\0\3abc":
        decoder.feed(bytes([byte]))
        taken.append(decoder.take())
    assert taken == [None] * 6 + [b"abc"]


@pytest.mark.parametrize("length", [0, MAX_FRAME + 1, 2**32 - 1])
def test_a_bad_length_is_refused_on_the_header_and_for_good(length):
    decoder = FrameDecoder()
    for data in (length.to_bytes(4, "big"), encode(Say(text="a"))):
        decoder.feed(data)
        with pytest.raises(ProtocolError, match="outside the limit"):
            decoder.take()


def test_a_message_too_long_for_a_frame_is_not_sent():
    with pytest.raises(ProtocolError, match="over the limit"):
        encode(Chunk(stream=1, data=bytes(MAX_FRAME), last=True))


@pytest.mark.parametrize(
    "body",
    [
        b"\xff",
        b"[]",
        b"[" * 10_000,
        b'{"stream": 1}',
        b'{"kind": "read"}',
        b'{"kind": "read", "stream": "1"}',
        b'{"kind": "read", "stream": true}',
        b'{"kind": "read", "stream": 1} {}',
        b'{"kind": "read", "stream": 1, "a\\n\\u001b[2J": 1}',
        b'{"kind": "a\\nb"}',
        b'{"kind": "say", "text": "\\ud800"}',
        b'{"kind": "stage", "data": "!"}',
        b'{"kind": "narrow", "handle": "", "seconds": NaN}',
        b'{"kind": "narrow", "handle": "", "uses": -1}',
    ],
    ids=lambda body: repr(body[:50]),
)
def test_a_malformed_message_is_refused_in_one_printable_line(body):
    with pytest.raises(ProtocolError, match="malformed") as refusal:
        FROM_WORKER.decode(body)
    assert str(refusal.value).isprintable() and len(str(refusal.value)) < 400


def test_a_refusal_does_not_repeat_a_value():
    with pytest.raises(ProtocolError, match="stream") as refusal:
        FROM_WORKER.decode(b'{"kind": "read", "stream": "payroll"}')
    assert "payroll" not in str(refusal.value)


def values_in(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(values_in, inner))


AWKWARD = st.text('",[{\\a', max_size=6)
JSON = st.recursive(
    st.integers() | AWKWARD, lambda inner: st.lists(inner) | st.dictionaries(AWKWARD, inner), max_leaves=6
)


@settings(max_examples=60)
@given(st.lists(JSON, min_size=1, max_size=4))
def test_values_are_counted_without_parsing_whatever_their_strings_hold(value):
    body, count = json.dumps(value).encode(), values_in(value)
    assert holds_more_values(body, count - 2)
    # An empty list or object counts twice.
    assert not holds_more_values(body, 2 * count)


def test_the_gate_refuses_arguments_that_are_nested_too_deep():
    call = b'{"kind": "call_tools", "calls": [{"tool": "", "arguments": {"a": %s}}]}'
    assert RELAYED.decode(call % (b"[" * 31 + b"]" * 31)).calls
    with pytest.raises(ProtocolError, match="nested more than 32"):
        RELAYED.decode(call % (b"[" * 33 + b"]" * 33))
