"""What a hostile tool adds to a case: its handles, other calls' handles, and the checks of their exact effects."""

import base64
import json

from lockgate.capabilities.labels import Label
from lockgate.client import Result
from lockgate.fuzzing.findings import require
from lockgate.fuzzing.kernel.conversation import Exchange, Names
from lockgate.fuzzing.kernel.handle_model import HandleModel
from lockgate.fuzzing.kernel.oracles import check_label
from lockgate.fuzzing.kernel.scenes import Stage
from lockgate.fuzzing.kernel.scripts import Message
from lockgate.fuzzing.kernel.tool_scripts import LENT
from lockgate.fuzzing.kernel.world import TOP_TOPIC, WRITTEN


def lent_by(order: bytes) -> dict[str, Message]:
    """Each handle and its scope, by its name in a script."""
    handles: dict[str, list[Message]] = json.loads(order[4:])["handles"]
    named = {name: some[0] for name, some in handles.items() if some}
    named |= {f"to{number}": one for number, one in enumerate(handles.get("to", ()))}
    return {name: named.get(name) or next(iter(named.values())) for name in LENT}


def _forged(handle: str) -> str:
    """The kernel's signature, over claims with one more use."""
    raw = base64.b64decode(handle)
    claims = json.loads(raw[64:])
    claims["uses"] += 1
    return base64.b64encode(raw[:64] + json.dumps(claims, separators=(",", ":")).encode()).decode()


class HostileTool:
    def __init__(self, stage: Stage, names: Names, order: bytes, notes: dict[str, bool], before: Label) -> None:
        """`notes` are those in memory, and `before` is the session's label."""
        self._stage, self._names, self._notes, self._before = stage, names, notes, before
        lent = lent_by(order)
        self.model = HandleModel(
            stage.world, {one["handle"]: one["scope"] for one in lent.values()}, notes, before.level
        )
        self._families = {one["handle"]: name for name, one in lent.items()}
        names.add("note", *notes)
        for name, one in lent.items():
            names.add(name, one["handle"])
            names.add(f"forged_{name}", _forged(one["handle"]))

    def observe(self, exchange: Exchange) -> None:
        self.model.observe(exchange)
        if (reply := exchange.reply)["kind"] == "narrowed":
            family = self._families[reply["handle"]] = self._families[exchange.request["handle"]]
            self._names.add(family, reply["handle"])
        elif reply["kind"] == "notes":
            self._names.add("note", *(note["id"] for note in reply["notes"]))

    def check_effects(self) -> None:
        """The files, the notes and the servers show what was granted, and nothing else."""
        world, model, kind = self._stage.world, self.model, "an effect differs from what was granted"
        held = path.read_bytes() if (path := world.work / WRITTEN).exists() else None
        require(held == model.written, kind, f"the file holds {held!r}, not {model.written!r}")
        fetched = [(seen.method, seen.target) for seen in world.site.seen]
        require(fetched == [("GET", "/page")] * model.fetches, kind, f"{model.fetches} fetches made {fetched}")
        require(len(world.service.seen) == model.sends, kind, f"{model.sends} requests made {world.service.seen}")
        mailed = world.smtp.recipients
        require(sorted(mailed) == sorted(model.mailed), kind, f"mail to {model.mailed} went to {mailed}")
        kept = world.query("SELECT name FROM blobs WHERE kind = 'note'")
        require(set(kept) == set(model.notes), kind, f"memory holds the notes {kept}, not {list(model.notes)}")

    async def check_labels(self, result: object) -> None:
        world, model, relabel = self._stage.world, self.model, self._stage.kernel.relabel
        top = Label(level=world.top, topics=(TOP_TOPIC,), readers=(), trusted=False)
        check_label(world.levels, self._before, stored := (await self._stage.session.info()).label, "the session")
        if isinstance(result, Result):
            check_label(world.levels, result.label, stored, "the stored session")
        if isinstance(result, Result) and model.read_top:
            check_label(world.levels, top, result.label, "the result")
        if model.wrote_top:
            check_label(world.levels, top, (await relabel(world.work / WRITTEN)).label, "a written file")
        for id in model.notes.keys() - self._notes.keys():
            floor = top if model.notes[id] else self._before
            check_label(world.levels, floor, (await relabel(f"note:{id}")).label, "a new note")
