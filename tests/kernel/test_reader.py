"""The reader, replaced with a hostile one: it can show or misreport the history, and no more."""

import contextlib
import json
import sqlite3

import pytest

import lockgate
from lockgate.verification import verify_own

READER = "lockgate.workers.reader.commands"
SECRET = 'a "long" sécret'


@pytest.fixture
def policy(monkeypatch):
    monkeypatch.setenv("READER_TEST_KEY", SECRET)
    return """
        working_folder = "ask"
        [services.notes]
        url = "https://notes.example"
        key = { env = "READER_TEST_KEY" }
    """


def contents(state):
    with contextlib.closing(sqlite3.connect(state / "state.db")) as database:
        return list(database.iterdump())


async def test_a_hostile_reader_gets_no_key_or_secret_and_misreports_at_most(
    start, start_hostile, policy, state, folder
):
    session = await (await start()).session(folder=folder)
    await session.call("read_file", path=f"heron {SECRET}")
    source = f"""
        def pry(history, command):
            for name in ("ledger.key", "keys/{session.id}", "state.db", "state.db-wal"):
                for mode in ("rb", "ab"):
                    try:
                        open("{state}/" + name, mode).close()
                        yield Classified(definition="opened", tool=name, public=True)
                    except OSError:
                        pass
            seen = [detail for _, detail in history.rows(detail=True)]
            yield Classified(definition="made up", tool=json.dumps(seen), public=True)

        COMMANDS[commands.ListClassified] = pry
    """
    kernel = await start_hostile({READER: source}, policy)
    before = contents(state)
    (shown,) = await kernel.classified()
    assert shown.definition == "made up"
    assert "heron" in shown.tool
    assert json.dumps(SECRET)[1:-1] not in shown.tool
    assert contents(state) == before


ACTS = {
    "history.blobs.put('standing', None, 'mine', b'{}')": "not part of its job",
    "history.blobs.remove('held', history.blobs.list('held')[0].name)": "not part of its job",
    "history.blobs.list('note')": "not part of its job",
    "history.blobs.body('transcript', '1')": "not part of its job",
    "history.select('DELETE FROM ledger')": "no such query",
    "history.select('searched', 'not JSON', 0)": "do not fit",
    "history.select('searched')": "do not fit",
    "history.select('ledger backwards', None, None, 9, 'many')": "do not fit",
    "__import__('os')._exit(3)": "the worker",
}


async def test_a_reader_that_oversteps_or_dies_fails_that_command_alone(start_hostile, policy, state, folder):
    source = "COMMANDS[commands.ListSessions] = lambda history, command: eval(command.search)"
    kernel = await start_hostile({READER: source}, policy)
    session = await kernel.session(folder=folder, level="internal")
    held = (await session.call("write_file", path="note", content="one")).held
    before = contents(state)
    for act, complaint in ACTS.items():
        with pytest.raises(lockgate.LockgateError, match=complaint):
            await kernel.sessions(search=act)
    assert contents(state) == before
    assert [ask.id for ask in await kernel.held()] == [held]
    assert (await kernel.answer(held, "once")).verdict == "allow"


async def test_a_key_that_is_also_a_word_in_the_ledger_leaves_its_rows_whole(start, policy, monkeypatch, folder):
    monkeypatch.setenv("READER_TEST_KEY", "decision")
    kernel = await start(policy)
    await (await kernel.session(folder=folder)).call("read_file", path="absent")
    assert "decision" in [entry.row.kind async for entry in kernel.ledger()]
    assert (await verify_own(kernel)).rows > 1
