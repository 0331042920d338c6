"""Answers and held calls of state format 2, which named only a destination."""

import contextlib
import json
import sqlite3

import pytest

import lockgate
from lockgate.kernel.store.database import MIGRATIONS
from lockgate.kernel.store.keys import Vault
from lockgate.wording import choice_words, standing_words

NEW_FIELDS = ("effect", "tools", "only", "folder")


@pytest.fixture
def policy(policy_file, site):
    policy_file.write_text(f'working_folder = "ask"\nweb.hosts = ["{site.host}"]\n')
    return policy_file.read_text()


def make_old(state):
    """Rewrites the rows into their earlier shape."""
    with contextlib.closing(sqlite3.connect(state / "state.db")) as database, database:
        for id, answer in database.execute("SELECT name, head FROM blobs WHERE kind = 'standing'").fetchall():
            old = {key: value for key, value in json.loads(answer).items() if key not in NEW_FIELDS}
            database.execute(
                "UPDATE blobs SET head = ?, kind = 'old-standing' WHERE name = ?", (json.dumps(old).encode(), id)
            )
        for id, session, sealed in database.execute(
            "SELECT name, session, body FROM blobs WHERE kind = 'held'"
        ).fetchall():
            vault = Vault((state / "keys" / session).read_bytes())
            held = json.loads(vault.open("held", sealed))
            held["about"] = [cover["destination"] for cover in held["ask"].pop("covers")]
            sealed = vault.seal("held", json.dumps(held).encode())
            database.execute("UPDATE blobs SET body = ? WHERE name = ?", (sealed, id))


async def test_old_answers_are_narrowed_to_what_was_asked(start, policy, policy_file, state, folder, site):
    async with lockgate.start(policy_file, state) as kernel:
        for name in ("kept", "forgotten", "damaged"):
            session = await kernel.session(folder=folder, level="internal", on_ask=lambda ask: "always")
            await session.call("write_file", path=name, content="one")
            if name == "forgotten":
                await session.call("fetch", url=site.url)
                await kernel.forget(session.id)
        waiting = await kernel.session(folder=folder, level="internal")
        held = (await waiting.call("write_file", path="held", content="one")).held
    make_old(state)
    (state / "keys" / session.id).write_bytes(b"short")

    kernel = await start(policy)
    nothing = f"nothing: it does not say which write to {folder} it was given for"
    assert [standing_words(one).partition(", unless")[0] for one in await kernel.standing()] == [
        f"let the agent write the one file {folder}/kept",
        nothing,
        f"let the agent fetch any URL on {site.host}",
        nothing,
    ]
    (ask,) = await kernel.held()
    assert f"write the one file {folder}/held," in choice_words(ask, "always")
    assert (await kernel.answer(held, "always")).rule == "approved"
    verdicts = []
    for name in ("kept", "held", "forgotten", "other"):
        (folder / name).unlink(missing_ok=True)
        session = await kernel.session(folder=folder, level="internal")
        verdicts.append((await session.call("write_file", path=name, content="two")).verdict)
    assert verdicts == ["allow", "allow", "ask", "ask"]


async def test_an_old_answer_that_the_ledger_does_not_explain_keeps_its_plainest_use(
    start, policy, state, folder, site
):
    state.mkdir()
    answer = {"event": "standing", "id": "a1", "choice": "mine", "destination": f"host:{site.host}"}
    answer |= {"level": "internal", "topics": ["*"], "session": None, "until": None}
    with contextlib.closing(sqlite3.connect(state / "state.db")) as database, database:
        database.executescript("".join(MIGRATIONS[:2]) + "PRAGMA user_version = 2;")
        database.execute("INSERT INTO standing VALUES ('a1', ?, ?, NULL)", (answer["destination"], json.dumps(answer)))
    kernel = await start(f'{policy}[shell]\nhosts = ["{site.host}"]\nfolders = []')
    session = await kernel.session(folder=folder, level="internal")
    assert (await session.call("fetch", url=site.url)).verdict == "allow"
    assert (await session.call("shell", command=f"curl {site.url}")).verdict == "ask"
    await kernel.revoke("a1")
    assert await kernel.standing() == []
