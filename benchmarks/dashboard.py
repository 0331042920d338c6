"""The processor time that each page of the dashboard takes, with a long history. Run: python -m benchmarks.dashboard"""

import asyncio
import contextlib
import itertools
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import psutil

import lockgate
from benchmarks.speed.scene import Scene
from lockgate.testing import Call, ScriptedModel, Turn

SESSIONS, ROWS, REQUESTS = 2_000, 100_000, 5
LONG = f"{0:012x}"
PAGES = {
    "The poll for changes": "pulse",
    "Activity, 30 sessions to a page": "",
    "A search that fills its page": "?search=note3",
    "A search that matches nothing": "?search=nowhere",
    "The long session's timeline, 400 rows to a page": f"sessions/{LONG}",
    "Approvals": "approvals",
    "Settings": "settings/file",
}


async def one_run(scene: Scene) -> tuple[Path, str]:
    """It reads ten notes, and leaves two writes held. Gives the policy and the session."""
    reads = [Call("read_file", {"path": f"note{number}.txt"}) for number in range(10)]
    writes = [Call("write_file", {"path": name, "content": "A summary."}) for name in ("one.md", "two.md")]
    with ScriptedModel([Turn(calls=reads), Turn(calls=writes), "Done."]) as model:
        policy = scene.policy(model.url, plugin=False, more='rules = [{ verdict = "ask", tool = "write_file" }]')
        async with lockgate.start(policy, scene.root / "state") as kernel:
            session = await kernel.session(folder=scene.work)
            if len((await session.run("Summarise the notes")).held) != len(writes):
                raise SystemExit("the scripted run did not leave its writes held")
    return policy, session.id


def copy_session(state: Path, source: str) -> None:
    """Half of the rows go in one session. The copies are not chained, and no page here verifies them."""
    with contextlib.closing(sqlite3.connect(state / "state.db")) as database, database:
        rows = database.execute("SELECT time, kind, facts, sealed, hash FROM ledger WHERE session = ?", [source])
        pattern, (_, *record) = rows.fetchall(), database.execute("SELECT * FROM sessions").fetchone()
        for id in (f"{number:012x}" for number in range(SESSIONS)):
            shutil.copy(state / "keys" / source, state / "keys" / id)
            database.execute(f"INSERT INTO sessions VALUES (?{', ?' * len(record)})", [id, *record])
            copies = itertools.islice(itertools.cycle(pattern), ROWS // 2 // (1 if id == LONG else SESSIONS))
            insert = "INSERT INTO ledger (session, time, kind, facts, sealed, hash) VALUES (?, ?, ?, ?, ?, ?)"
            database.executemany(insert, ((id, *row) for row in copies))


def processor_seconds(pid: int) -> float:
    """Of a process and its descendants, those that have ended too."""
    total = 0.0
    for process in (top := psutil.Process(pid), *top.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def measure(pid: int, url: str) -> float:
    """The first request is not counted."""
    opener, readings = urllib.request.build_opener(urllib.request.ProxyHandler({})), []
    for _ in range(1 + REQUESTS):
        with opener.open(url) as response:
            response.read()
        readings.append(processor_seconds(pid))
    return (readings[-1] - readings[0]) / REQUESTS


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        policy, session = asyncio.run(one_run(Scene(root, root, quick=False)))
        copy_session(root / "state", session)
        command = [sys.executable, "-m", "lockgate", "dashboard", "--no-browser", "--policy", str(policy)]
        with subprocess.Popen([*command, "--state", str(root / "state")], stdout=subprocess.PIPE, text=True) as served:
            try:
                assert served.stdout is not None
                address = served.stdout.readline().strip()
                seconds = {name: measure(served.pid, address + path) for name, path in PAGES.items()}
            finally:
                served.terminate()
    print("| Page | Processor time |\n|---|---|")
    for name, spent in seconds.items():
        print(f"| {name} | {spent * 1_000:,.0f} ms |")


if __name__ == "__main__":
    main()
