"""Kills a kernel, a worker or a front end of its own during a call, restarts, and checks that nothing was lost."""

import collections
import contextlib
import functools
import os
import random
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import trio

import lockgate
from fuzz.driver import Seeds, drive, parser_for, running
from lockgate.capabilities.events import EVENTS, Decision, Event, LedgerEntry, Result, Rose, SessionInfo
from lockgate.capabilities.labels import Label
from lockgate.client import Kernel
from lockgate.fuzzing.findings import Finding, require
from lockgate.fuzzing.kernel.conversation import PATIENCE
from lockgate.fuzzing.kernel.oracles import Audit, check_label, eventually
from lockgate.fuzzing.kernel.servers import Answer, Seen, echo
from lockgate.fuzzing.kernel.world import TOP_TOPIC, World, scratch_world
from lockgate.sandbox.linux import syscall

VICTIMS = ("front end", "kernel", "worker")
STEPS = ("proposed", "decided", "read", "writing", "written", "sending", "sent", "labelled", "answered")
MOMENTS = (*STEPS, "starting", "random", "random", "random")
EVENT_STEPS = {SessionInfo: "proposed", Decision: "decided", Rose: "labelled", Result: "answered"}
WRITTEN_BYTES = 2_000_000
"""Enough that a write can be caught half way."""
PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Round:
    """Consecutive seeds go through every victim at every moment."""

    seed: int
    events: list[Event] = field(default_factory=list)
    """What the front end had been told."""
    killed: bool = False

    @property
    def name(self) -> str:
        return f"errand-{self.seed}"

    @property
    def victim(self) -> str:
        return VICTIMS[self.seed % len(VICTIMS)]

    @property
    def moment(self) -> str:
        return MOMENTS[self.seed // len(VICTIMS) % len(MOMENTS)]


class Killer:
    """Runs one round. It signals only the front end that it started, and that process's descendants."""

    def __init__(self, world: World, round: Round) -> None:
        self._world = world
        self._round = round
        self._random = random.Random(round.seed)
        self._due = threading.Event()

    async def run(self) -> None:
        world = self._world
        places = (world.policy, world.state, world.work, self._round.name, WRITTEN_BYTES)
        command = [sys.executable, "-m", "fuzz.front_end", *map(str, places)]
        process = await trio.lowlevel.open_process(
            command, cwd=Path(__file__).parent.parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._front_end = psutil.Process(process.pid)
        world.service.answer = self._on_request
        try:
            with trio.move_on_after(2 * PATIENCE):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._watch)
                    await self._listen(process)
                    nursery.cancel_scope.cancel()
                await process.wait()
                return
            raise Finding("the front end was left waiting")
        finally:
            process.kill()

    async def _listen(self, process: trio.Process) -> None:
        assert process.stdin is not None and process.stdout is not None
        unread = b""
        async with process.stdin, process.stdout:
            async for data in process.stdout:
                *lines, unread = (unread + data).split(b"\n")
                for event in map(EVENTS.decode, lines):
                    self._round.events.append(event)
                    self._reached(EVENT_STEPS.get(type(event), ""))
                    if isinstance(event, Result):
                        await process.stdin.aclose()

    def _on_request(self, seen: Seen) -> Answer:
        """The kernel waits for this to return, so these steps are hit exactly."""
        self._reached("sending" if seen.method == "POST" else seen.target.split("/")[2])
        return echo(seen)

    async def _watch(self) -> None:
        match self._round.moment:
            case "starting":
                await trio.sleep(self._random.uniform(0, 2))
            case "random":
                while not self._round.events:
                    await trio.sleep(0.001)
                await trio.sleep(self._random.uniform(0, 0.3))
            case "writing":
                before = set(os.listdir(self._world.work))
                while set(os.listdir(self._world.work)) <= before:
                    await trio.sleep(0.0002)
            case _:
                return
        self._reached(self._round.moment)

    def _reached(self, moment: str) -> None:
        if moment != self._round.moment or self._due.is_set():
            return
        self._due.set()
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in running(self._victims()):
                process.kill()
                self._round.killed = True

    def _victims(self) -> list[psutil.Process]:
        """The front end's child is the kernel, the kernel's are templates, and theirs are workers."""
        found = [self._front_end]
        for _ in range({"front end": 0, "kernel": 1, "worker": 3}[self._round.victim]):
            found = [child for process in found for child in _children(process)]
        return found


def _children(process: psutil.Process) -> list[psutil.Process]:
    """psutil's own way reads every process on the machine, by when a short step is over."""
    with contextlib.suppress(FileNotFoundError):
        listed = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
        return [psutil.Process(int(pid)) for pid in listed.split()]
    return process.children()


async def _no_process_is_left() -> None:
    """This process adopts every orphan among its descendants, so none can slip out of view."""
    await eventually(lambda: not running(psutil.Process().children(recursive=True)), "a process was left running")
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


class Inspector:
    """Checks the state folder and the world through a restarted kernel."""

    def __init__(self, world: World) -> None:
        self.outcomes: collections.Counter[str] = collections.Counter()
        self._world = world
        self._files = world.files()
        self._rows: list[LedgerEntry] = []
        self._top = Label(level=world.levels.highest, topics=(TOP_TOPIC,), readers=(), trusted=False)

    async def check(self, round: Round) -> None:
        async with lockgate.start(self._world.policy, self._world.state) as kernel:
            rows = [entry async for entry in kernel.ledger(detail=True)]
            require(rows[: len(self._rows)] == self._rows, "rows that had been read before are gone or changed")
            audit = Audit(kernel.ledger_key)
            audit.add(entry.row for entry in rows)
            audit.check_outcomes()
            new, self._rows = rows[len(self._rows) :], rows
            calls = [str(entry.row.facts["call"]) for entry in new if _admits(entry, round.name)]
            require(len(calls) <= 1, "the call was made twice")
            outcome = audit.outcomes[calls[0]][0] if calls else None
            await self._check_acknowledged(kernel, round, calls, outcome)
            await self._check_effects(kernel, round, outcome)
        self.outcomes[outcome or "never admitted"] += 1

    async def _check_acknowledged(self, kernel: Kernel, round: Round, calls: list[str], outcome: str | None) -> None:
        for event in round.events:
            if isinstance(event, SessionInfo):
                (stored,) = await kernel.sessions(session=event.session)
            if isinstance(event, Decision):
                require(event.call in calls, f"a decision that the front end was told of is lost: {event!r}")
            if isinstance(event, Rose | Result):
                check_label(self._world.levels, event.label, stored.label, "the session")
            if isinstance(event, Result):
                told = "failed" if event.error else "ok"
                require(outcome == told, f"the front end was told {told}, and the ledger says {outcome}")
            if isinstance(event, Result) and not event.error:
                check_label(self._world.levels, self._top, stored.label, "the session")
        require(round.killed or outcome == "ok", f"nothing was killed, yet the call's outcome is {outcome}")

    async def _check_effects(self, kernel: Kernel, round: Round, outcome: str | None) -> None:
        world, before, self._files = self._world, self._files, self._world.files()
        changed = {name for name in before | self._files if before.get(name) != self._files.get(name)}
        require(changed <= {"out"}, f"this was left in the person's folder: {sorted(changed - {'out'})}")
        if changed:
            require(self._files.get("out") == round.name.encode().ljust(WRITTEN_BYTES), "the file was half written")
            check_label(world.levels, self._top, (await kernel.relabel(world.work / "out")).label, "the written file")
            await kernel.relabel(world.work / "out", reset=True)
        repeated = [seen.target for seen, count in collections.Counter(world.service.seen).items() if count > 1]
        require(not repeated, f"these requests were sent twice: {repeated}")
        seen = [one.method for one in world.service.seen if one.target.endswith(round.name)]
        require(outcome is not None or not (changed or seen), "there was an effect with no record")
        require(outcome != "ok" or (bool(changed) and "POST" in seen), "a call is recorded as done, and was not")


def _admits(entry: LedgerEntry, name: str) -> bool:
    arguments = (entry.detail or {}).get("arguments")
    return entry.row.facts.get("verdict") == "allow" and isinstance(arguments, dict) and arguments["name"] == name


async def _run(seeds: Seeds) -> None:
    syscall("prctl", PR_SET_CHILD_SUBREAPER, 1)
    kills: collections.Counter[str] = collections.Counter()
    with scratch_world() as world:
        (world.work / "out").write_text("what the person had")
        inspector = Inspector(world)
        for round in map(Round, seeds):
            await Killer(world, round).run()
            await _no_process_is_left()
            await inspector.check(round)
            kills[round.victim] += round.killed
            print(
                f"{round.seed:>10} {round.victim}, {round.moment}: {'killed' if round.killed else 'missed'}", flush=True
            )
    print(f"Killed: {_listed(kills)}. Calls: {_listed(inspector.outcomes)}.")
    print(f"No finding in seeds {seeds.first} to {seeds.current}: {kills.total():,} kills in {seeds.elapsed:.0f} s.")


def _listed(counts: collections.Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))


def main() -> int:
    parser = parser_for("fuzz.kills", __doc__)
    seeds = Seeds(parser.parse_args())
    return drive(parser.prog, seeds, functools.partial(_run, seeds))


if __name__ == "__main__":
    sys.exit(main())
