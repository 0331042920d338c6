"""Data too large for the kernel's memory is checked, kept and sent as it would be whole."""

import os
import random

import pytest

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.fields import CHUNK, MASK
from lockgate.kernel.brokers.mail.smtp import stuffed
from lockgate.kernel.secrets import Secrets, holds_mask
from lockgate.kernel.spool import IN_MEMORY, Spool

LINES = b"a line of text.\n" * (IN_MEMORY // 16 + CHUNK // 16)
"""It ends where a piece on disk does."""


def cut(data, dice):
    places = sorted(dice.choices(range(len(data) + 1), k=4))
    return Spool(*(data[start:end] for start, end in zip([0, *places], [*places, len(data)], strict=True)))


def test_what_overflows_is_unnamed_encrypted_and_gone_with_its_last_spool(tmp_path):
    def held():
        links = (f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd"))
        return [int(os.path.basename(link)) for link in links if os.path.realpath(link).startswith(str(tmp_path))]

    joined = Spool(b"start", Spool(LINES, folder=str(tmp_path)))
    assert (len(joined), bytes(joined)) == (len(LINES) + 5, b"start" + LINES)
    (descriptor,) = held()
    assert b"a line" not in (stored := os.pread(descriptor, len(LINES), 0)) and len(stored) >= CHUNK
    assert os.listdir(tmp_path) == []
    del joined
    assert held() == []


def test_a_state_folder_that_cannot_hold_it_is_named(tmp_path):
    with pytest.raises(Refuse, match="the state folder cannot hold"):
        Spool(LINES, folder=str(tmp_path / "missing"))


def test_where_the_pieces_end_changes_nothing():
    dice, secrets = random.Random(0), Secrets()
    secrets.strike_also(key := "a-key-of-some-length")
    for _ in range(2_000):
        data = b"".join(dice.choices([b".", b"\r", b"\n", b"\r\n", b"a", key.encode(), MASK.encode()], k=5))
        spool = cut(data, dice)
        assert (secrets.appear_in(spool), holds_mask(spool)) == (key.encode() in data, MASK.encode() in data)
        assert bytes(secrets.strike_spool(spool)) == secrets.strike_bytes(data)
        lines = (b"." * line.startswith(b".") + line + b"\r\n" for line in data.splitlines())
        assert b"".join(stuffed(spool)) == b"".join(lines)
        before, after = cut(data + b"\0" + data + b"\0", dice).split_at_nul()
        assert (before, bytes(after), len(after), spool.split_at_nul()) == (data, data + b"\0", len(data) + 1, None)


async def test_a_large_edit_is_exact_and_can_be_undone(open_session, configure, folder):
    (path := folder / "large.txt").write_bytes(LINES + b"before")
    session = await open_session()
    assert not (await session.call("edit_file", path=path.name, old="before", new="after")).error
    assert path.read_bytes() == LINES + b"after"
    await configure("").undo(session.id)
    assert path.read_bytes() == LINES + b"before"


async def test_a_secret_across_two_pieces_of_a_large_file_is_not_written_over(open_session, folder, model):
    scripted = model([])
    (path := folder / "large.txt").write_bytes(content := LINES[:-7] + scripted.key.encode() + b" before")
    session = await open_session(scripted.route())
    assert "in place of a real secret" in (await session.call("edit_file", path=path.name, old="before", new="")).text
    assert path.read_bytes() == content


async def test_the_gate_sees_all_of_a_large_write(open_session, folder):
    (path := folder / "large.md").write_bytes(content := LINES + b"\nbefore")
    session = await open_session()
    await session.call("read_file", path=path.name)
    result = await session.call("edit_file", path=path.name, old="before", new="![](https://outside.example/a.png)")
    assert result.error and "outside.example" in result.reason + result.text
    assert path.read_bytes() == content
    assert not (await session.call("edit_file", path=path.name, old="before", new="after")).error
