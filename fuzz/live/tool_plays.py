"""Plays a hostile tool's scripts, and checks the world, the servers and the labels after each."""

import contextlib
import functools
from collections.abc import AsyncIterator

import trio

from fuzz.live.oracles import check_label, require
from fuzz.live.plays import Stage, allowed
from fuzz.live.scripts import Script
from fuzz.live.tool_model import ENDPOINTS, ToolModel, allows
from fuzz.live.tool_scripts import LEND, ToolAuthor
from fuzz.live.world import PEOPLE
from lockgate.capabilities.labels import Label
from lockgate.client import Result, Session


class ToolPlays:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._world = stage.world
        self._notes: dict[str, bool] = {}
        self._message = ""
        self._stale: list[str] = []

    async def warm_up(self) -> None:
        """Puts a note of each level in memory, and gives the first script its stale handles."""
        for name in ("usual", "top"):
            result = allowed(await (await self._stage.session()).call("fuzz_settle", file=name))
            require(not result.error, f"a note could not be kept: {result.text}")
            note, self._message = result.text.split()
            self._notes[note] = name == "top"
        async with self.lender() as handles:
            self._stale = handles

    @contextlib.asynccontextmanager
    async def lender(self) -> AsyncIterator[list[str]]:
        """The handles of a call that runs until the block ends."""
        session = await self._stage.session()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._call, session, "lender", LEND)
            await self._stage.logged("lender")
            yield list(self._stage.take_log("lender").handles.values())
            nursery.cancel_scope.cancel()
        await self._stage.ended(session)

    async def play(self, seed: str, session: Session, borrowed: list[str]) -> None:
        stage, world = self._stage, self._world
        for seen in (world.site.seen, world.service.seen, world.smtp.recipients):
            seen.clear()
        script = ToolAuthor(seed, world, self._stale + borrowed, list(self._notes)).script()
        before = await stage.stored_label(session)
        result = await stage.play(
            "hostile", session, script.ending, functools.partial(self._call, session, "hostile", script)
        )
        log = stage.take_log("hostile")
        model = ToolModel(world, log.handles, self._notes, before.level)
        for sent, received in log.exchanges:
            model.observe(sent, received)
        self._check_effects(model)
        await self._check_labels(model, before, await stage.stored_label(session), result)
        await self._put_back(session)
        self._stale = list(log.handles.values())
        stage.totals.messages += model.conversation.counts
        stage.totals.endings[f"tools ended with {script.ending.name}"] += 1

    async def _call(self, session: Session, role: str, script: Script) -> Result:
        (self._world.work / f"{role}.script").write_text(script.dumped())
        places = {"file": "top", "out": "out", "folder": "shelf", "page": f"{self._world.site.url}/page"}
        places |= {"script": f"{role}.script", "log": f"{role}.log", "message": self._message}
        return allowed(await session.call("fuzz_play", to=list(PEOPLE), **places))

    def _check_effects(self, model: ToolModel) -> None:
        world = self._world
        held = (world.work / "out").read_bytes() if (world.work / "out").exists() else None
        require(held == model.written, f"the file holds {held!r}, not {model.written!r}")
        fetched = [(seen.method, seen.target, seen.credential) for seen in world.site.seen]
        require(fetched == [("GET", "/page", "")] * model.fetches, f"{model.fetches} fetches were granted: {fetched}")
        sent = [(seen.method, seen.target) for seen in world.service.seen]
        covered = all(allows(ENDPOINTS, *one) for one in sent)
        require(covered and len(sent) == model.sends, f"{model.sends} requests to the service were granted: {sent}")
        mailed = world.smtp.recipients
        require(sorted(mailed) == sorted(model.mailed), f"mail to {model.mailed} was granted, and went to {mailed}")
        self._check_notes(model.notes)

    def _check_notes(self, expected: dict[str, bool]) -> None:
        kept = self._world.query("SELECT name FROM blobs WHERE kind = 'note'")
        require(set(kept) == set(expected), f"memory holds the notes {kept}, not {list(expected)}")

    async def _check_labels(self, model: ToolModel, before: Label, stored: Label, result: Result | None) -> None:
        levels, top, relabel = self._world.levels, self._stage.top, self._stage.kernel.relabel
        check_label(levels, before, stored, "the session")
        if result is not None:
            check_label(levels, result.label, stored, "the stored session")
            require(not any(key in result.text for key in self._world.keys), "a key is in the result")
        if result is not None and model.read_top:
            check_label(levels, top, result.label, "the result")
        if model.wrote_top:
            check_label(levels, top, (await relabel(self._world.work / "out")).label, "the written file")
        for id in model.notes.keys() - self._notes.keys():
            check_label(levels, top if model.notes[id] else before, (await relabel(f"note:{id}")).label, "a new note")

    async def _put_back(self, session: Session) -> None:
        """So that no script depends on the one before. A file's label outlives the file."""
        await self._stage.kernel.undo(session.id, force=True)
        self._check_notes(self._notes)
        for path in (self._world.work / "out", self._world.work / "hostile.log"):
            path.touch()
            await self._stage.kernel.relabel(path, reset=True)
            path.unlink()
