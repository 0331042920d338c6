"""A second scratch state folder, with a standing answer of the first release, which a kernel converts as it starts."""

import contextlib
import json
import sqlite3

import lockgate
from lockgate import launch
from lockgate.client import LockgateError
from lockgate.fuzzing.findings import Finding
from lockgate.fuzzing.kernel import tap
from lockgate.fuzzing.kernel.world import World

_FOLDER = "old-state"


async def leave_an_answer(world: World) -> None:
    """In place of whatever the last case left."""
    if not (path := world.home / _FOLDER / "state.db").exists():
        await start_kernel(world)
    answer = {"id": "old", "choice": "always", "destination": world.site.host, "level": world.usual, "topics": ()}
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM blobs")
        row = "INSERT INTO blobs (kind, id, name, head) VALUES ('old-standing', 0, 'old', ?)"
        database.execute(row, (json.dumps(answer | {"session": None, "until": None}).encode(),))


async def start_kernel(world: World) -> None:
    """It must start, whatever becomes of the old answers."""
    launch.start_ahead(tap.NAME, str(world.home))
    try:
        async with lockgate.start(world.policy, world.home / _FOLDER):
            pass
    except LockgateError as error:
        raise Finding("a kernel did not start", str(error)) from None
