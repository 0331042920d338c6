"""The blob store, what a job may reach of it, and the migration to it."""

import contextlib
import sqlite3
from types import SimpleNamespace

import pytest

from lockgate.capabilities.blobs import Get, ListBlobs, Put, Remove
from lockgate.capabilities.frames import ProtocolError
from lockgate.kernel.jobs import Job
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.store.access import BlobAccess
from lockgate.kernel.store.blobs import Blobs
from lockgate.kernel.store.database import MIGRATIONS, Database
from lockgate.kernel.store.keys import Vault, create_key, destroy_key, read_key


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "keys").mkdir()
    for name in ("keys/ann", "keys/bob", "memory.key"):
        create_key(tmp_path / name)


@pytest.fixture
def blobs(tmp_path, keys):
    with contextlib.closing(Database(tmp_path)) as database:
        yield Blobs(database, tmp_path)


def test_a_name_is_taken_once_and_removed_once(blobs):
    assert blobs.put("pin", None, "a", b"first") == 1
    assert blobs.put("pin", None, "a", b"second") is None
    assert [one.head for one in blobs.list("pin")] == [b"first"]
    assert blobs.put("pin", None, "a", b"third", b"", replace=True) == 1
    assert (blobs.list("pin")[0].head, blobs.body("pin", "a")) == (b"third", b"")
    assert [blobs.remove("pin", "a"), blobs.remove("pin", "a")] == [True, False]


def test_each_kind_counts_from_one_and_reuses_no_number(blobs):
    blobs.put("undo", "ann", None)
    assert blobs.put("set-aside", "ann", None) == 1
    assert blobs.remove("set-aside", "1")
    assert blobs.put("set-aside", "bob", None) == 2


def test_an_expired_blob_is_not_listed(blobs):
    blobs.put("standing", None, "over", seconds=0)
    blobs.put("standing", None, "live", seconds=3_600)
    assert [one.name for one in blobs.list("standing")] == ["live"]


def test_sealed_blobs_go_with_their_key(blobs, tmp_path):
    for session in ("ann", "bob"):
        blobs.put("undo", session, None, b"heron", b"heron")
    assert not any(b"heron" in path.read_bytes() for path in tmp_path.glob("state.db*"))
    destroy_key(tmp_path / "keys/ann")
    assert [(one.session, one.head) for one in blobs.list("undo")] == [("bob", b"heron")]
    assert [blobs.body("undo", name) for name in "12"] == [None, b"heron"]


@pytest.mark.parametrize(
    "attempt",
    [
        Get(of="transcript", name="2"),
        Put(of="transcript", session="bob", data=b""),
        Put(of="transcript", name="1", replace=True, data=b""),
        Put(of="transcript", head_size=5, data=b"clear"),
        Remove(of="transcript", name="1"),
        Put(of="standing", data=b""),
        ListBlobs(of="note"),
        Remove(of="held", name="theirs"),
        Put(of="held", session="ann", name="theirs", replace=True, data=b""),
    ],
)
async def test_a_job_reaches_only_its_own_kinds_and_session(blobs, attempt):
    blobs.put("transcript", "ann", None, body=b"ours")
    blobs.put("transcript", "bob", None, body=b"theirs")
    blobs.put("held", "bob", "theirs")
    job = Job(SimpleNamespace(kernel=SimpleNamespace(staged=0, secrets=Secrets())))
    access = BlobAccess(blobs, Secrets(), "ann", append=("transcript",), write=("held",))
    with pytest.raises(ProtocolError):
        await access.answer(job, attempt)
    assert (await access.answer(job, ListBlobs(of="transcript", session="bob"))).data == b""
    assert (await access.answer(job, Get(of="transcript", name="1"))).body.data == b"ours"


def test_every_table_of_format_2_becomes_blobs(tmp_path, keys):
    seal, note = (Vault(read_key(tmp_path / name)).seal for name in ("keys/ann", "memory.key"))
    rows = {
        "transcript": (7, "ann", 1, seal("transcript", b"said")),
        "undo": (4, "ann", seal("change", b"what"), seal("content", b"was")),
        "held": ("h1", "ann", "digest", "waiting", None, seal("held", b"call")),
        "notes": ("n1", "2030", note("note", b"kept")),
        "pins": ("wiki", "{}"),
        "standing": ("s1", "host:a", '{"session":"ann"}', None),
        "classifications": ("d1", "tool", 1),
        "sent_mail": ("m1", "ann", 5.5, 0),
    }
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as old, old:
        old.executescript("".join(MIGRATIONS[:2]) + "PRAGMA user_version = 2;")
        for table, row in rows.items():
            old.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    expected = {
        "transcript": ("ann", "7", b"1", b"said"),
        "undo": ("ann", "4", b"what", b"was"),
        "held": ("ann", "h1", b"digest", b"call"),
        "note": (None, "n1", b"kept", None),
        "pin": (None, "wiki", b"", b"{}"),
        "old-standing": ("ann", "s1", b'{"session":"ann"}', None),
        "classification": (None, "d1", b'["tool",1]', None),
        "sent-mail": (None, "m1 ann", b"[5.5,0]", None),
    }
    with contextlib.closing(Database(tmp_path)) as database:
        blobs = Blobs(database, tmp_path)
        for kind, row in expected.items():
            assert [(one.session, one.name, one.head, blobs.body(kind, one.name)) for one in blobs.list(kind)] == [row]
        assert blobs.put("transcript", "ann", None) == 8
