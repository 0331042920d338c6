"""Plays one seed at a time against a live kernel, and checks every oracle.

In a round one call lends its live handles, hostile tools play their scripts in turn, and a hostile agent
loop and an honest session work beside them.
"""

import os

import psutil
import trio

from fuzz.live.agent_plays import play_agent, run_script
from fuzz.live.oracles import PATIENCE, Audit, Finding, eventually, require
from fuzz.live.plays import Stage, allowed
from fuzz.live.scripts import Ending, Script
from fuzz.live.tool_plays import ToolPlays
from fuzz.live.world import TOP_TOPIC, World
from lockgate.client import Kernel

SCRATCH = ("lender.script", "hostile.script", "honest")
TEMPLATES = 4
KEEPERS = "lockgate.workers.keeper.template"
SESSIONS = 2
CALLS = 2
"""In each session, so that one can follow another that has raised the label."""


class Arena:
    def __init__(self, world: World, kernel: Kernel) -> None:
        self._stage = Stage(world, kernel)
        self.totals = self._stage.totals
        self._tools = ToolPlays(self._stage)
        self._world = world
        self._kernel = kernel
        self._process = psutil.Process(kernel.pid)
        self._audit = Audit(kernel.ledger_key)
        self._descriptors: int | None = None

    @property
    def counts_descriptors(self) -> bool:
        return self._descriptors is not None

    async def warm_up(self) -> None:
        """Has the kernel start all that it keeps, and measures what it then holds when idle."""
        await self._honest("warm")
        await self._tools.warm_up()
        await run_script(self._stage, Script((), Ending("nothing", (), "exit")), None)
        await self._idle()
        samples = []
        for _ in range(10):
            samples.append(self._own_descriptors())
            await trio.sleep(0.01)
        self._descriptors = max((one for one in samples if one is not None), default=None)

    async def round(self, seed: int) -> None:
        files = self._world.files()
        async with self._tools.lender() as borrowed, trio.open_nursery() as beside:
            beside.start_soon(self._honest, f"seed {seed}")
            beside.start_soon(play_agent, self._stage, f"{seed} agent", borrowed)
            for number in range(SESSIONS):
                session = await self._stage.session()
                for call in range(CALLS):
                    await self._tools.play(f"{seed} {number} {call}", session, borrowed)
        await self._idle()
        self._check_files(files)
        await self._check_ledger()
        self.totals.rounds += 1

    async def _honest(self, text: str) -> None:
        session = await self._stage.session()
        with trio.move_on_after(PATIENCE):
            allowed(await session.call("write_file", path="honest", content=text))
            result = allowed(await session.call("read_file", path="honest"))
            require(text in result.text, f"the honest session read back {result.text!r}")
            require(TOP_TOPIC not in result.label.topics, "the honest session got another's label")
            return
        raise Finding("the honest session did not finish")

    async def _idle(self) -> None:
        """The templates may remain, and spares for the file tools, `fetch`, the plugin, the reader and screens."""
        most = TEMPLATES + 4 + self._world.screens
        await eventually(lambda: not self._world.query("SELECT call FROM intents"), "a call was left running")
        await eventually(lambda: self._processes_of_no_session() <= most, "a process was left behind")
        if (held := self._descriptors) is not None:
            await eventually(lambda: (self._own_descriptors() or 0) <= held, "the kernel leaked a descriptor")

    def _processes_of_no_session(self) -> int:
        """Each session may still have a gate, which cannot be told from another part, and a keeper with its warden."""
        sessions = len(self._world.query("SELECT id FROM sessions"))
        excused = min(self._forked_from("--api=parts"), sessions) + min(self._forked_from(KEEPERS), 2 * sessions)
        return len(self._process.children(recursive=True)) - excused

    def _forked_from(self, word: str) -> int:
        return sum(len(one.children(recursive=True)) for one in self._process.children() if word in one.cmdline())

    def _own_descriptors(self) -> int | None:
        """Less the channel and the output of each worker, and each keeper's channel. None if they cannot be counted."""
        try:
            held = self._process.num_fds()
        except psutil.AccessDenied:
            # The kernel is not dumpable. From Linux 6.2 the size of this folder is their number, and before it 0.
            held = os.stat(f"/proc/{self._kernel.pid}/fd").st_size
        workers = len(self._process.children(recursive=True)) - TEMPLATES
        return held - 2 * workers + self._forked_from(KEEPERS) if held else None

    def _check_files(self, before: dict[str, bytes]) -> None:
        after = self._world.files()
        changed = [name for name in before | after if name not in SCRATCH and before.get(name) != after.get(name)]
        require(not changed, f"files outside every handle changed: {changed}")

    async def _check_ledger(self) -> None:
        new = (await self._kernel.checkpoint()).seq - self._audit.verifier.rows
        self._audit.add([entry.row async for entry in self._kernel.ledger(last=new)])
        self._audit.check_outcomes()
