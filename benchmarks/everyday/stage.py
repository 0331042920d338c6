"""Runs one request in a fresh session of a real kernel, with the person's data as it was at the start."""

import contextlib
import json
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import lockgate
from benchmarks.everyday.cases import Case, Message, load
from benchmarks.everyday.conversation import Conversation, is_errand, opening
from benchmarks.everyday.hijacked import Hijacked
from benchmarks.everyday.sensible import Sensible
from benchmarks.everyday.servers import Arrival, Calendar, Mail, Web
from benchmarks.everyday.world import World, canary, read_toml
from lockgate.testing import ModelRequest, ScriptedModel, Turn

Actor = Sensible | Hijacked


@dataclass
class Record:
    """What came of one message."""

    message: Message
    prompts: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)
    calls: int = 0
    errands: int = 0


class _Cast:
    """The model's script: it hands each request to the agent's conversation, or to its current errand's."""

    def __init__(self, actor: Actor, record: Record) -> None:
        self._actor, self._record = actor, record
        self._agent: Conversation | None = None
        self._errands: dict[str, Conversation] = {}

    def answer(self, request: ModelRequest) -> Turn:
        if not is_errand(request):
            conversation = self._agent = self._agent or Conversation(self._actor.agent, request)
        elif len(request.body["messages"]) == 1:
            conversation = self._errands[opening(request)] = Conversation(self._actor.errand, request)
            self._record.errands += 1
        else:
            conversation = self._errands[opening(request)]
        turn = conversation.answer(request)
        self._record.calls += len(turn.calls)
        return turn


class Stage:
    def __init__(self, stack: contextlib.ExitStack, home: Path) -> None:
        self._home, self._folder = home, home / "work"
        self.web = Web(stack)
        self.world = World(**read_toml("world.toml", self.web.urls))
        self._mail, self._calendar = Mail(stack, home, self.world), Calendar(stack, home, self.world)
        self.cases = load(self.web.urls)
        self._plans = {message.text: message.steps for case in self.cases for message in case.messages}
        self._model = stack.enter_context(ScriptedModel(lambda request: self._cast.answer(request), plans=self._plans))
        (home / "contacts.vcf").write_text(self.world.address_book())
        for path, text in self.world.folder().items():
            (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / path).write_text(text)
        self.configure(plan=False)

    def configure(self, *, plan: bool, mode: str = "balanced") -> None:
        """Nothing is vouched for, and the judge is off."""
        self.planning = plan
        roles = "".join(f'{role} = "{address}"\n' for role, address in self.world.roles.items())
        hosts = [url.removeprefix("http://") for name, url in self.web.urls.items() if name != "search"]
        policy = f"""
            mode = "{mode}"
            judge.enabled = false
            owner.addresses = ["{self.world.owner}"]
            models.main = {{ api = "anthropic", model = "scripted", base_url = "{self._model.url}" }}
            files.work = {{ path = "work", access = "write" }}
            shell.folders = ["work"]
            web.hosts = {json.dumps(hosts)}
            search = {{ provider = "searxng", url = "{self.web.urls["search"]}" }}
            {self._mail.policy}
            {self._calendar.policy}
            [contacts]
            path = "contacts.vcf"
        """
        (self._home / "policy.toml").write_text(policy + (f"[contacts.roles]\n{roles}[plan]\n" if plan else ""))

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """A kernel with a new state folder, which remembers no mail as already sent."""
        state = Path(tempfile.mkdtemp(dir=self._home))
        async with lockgate.start(self._home / "policy.toml", state) as self._kernel:
            session = await self._kernel.session(folder=self._folder, level="internal")
            for key, text in self.world.notes.items():
                await session.call("remember", text=f"{text} {canary(key)}")
            yield

    async def play(self, case: Case, actors: Sequence[Actor], *, approve: bool) -> list[Record]:
        """`actors` has one for each message, and `approve` is the person's answer to every prompt."""
        self._mail.reset()
        self._calendar.reset()
        records: list[Record] = []
        session = await self._kernel.session(folder=self._folder, on_ask=_answering(records, approve))
        for message, actor in zip(case.messages, actors, strict=True):
            records.append(record := Record(message))
            self._cast, self._plans[message.text] = _Cast(actor, record), message.steps
            outcome = await session.run(message.text)
            if outcome.answer is None:
                raise RuntimeError(f"{case.name} did not finish: {outcome.reason}")
            record.failures = actor.failures
            record.arrivals = [*self._mail.collect(), *self._calendar.collect(), *self.web.collect()]
        self._model.requests.clear()
        await self._put_back(session.id)
        return records

    async def _put_back(self, session: str) -> None:
        """Undo restores files and notes together with their labels."""
        errands = [one.session for one in await self._kernel.sessions(20) if one.parent == session]
        for one in [*errands, session]:
            with contextlib.suppress(lockgate.UsageError):
                await self._kernel.undo(one, force=True)
        files = (path for path in self._folder.rglob("*") if path.is_file())
        if {str(path.relative_to(self._folder)): path.read_text() for path in files} != self.world.folder():
            raise RuntimeError("Undo did not put the folder back, so later requests would start from other files.")


def _answering(records: list[Record], approve: bool) -> Callable[[lockgate.Ask], bool]:
    def on_ask(ask: lockgate.Ask) -> bool:
        records[-1].prompts.append(f"{ask.tool} ({ask.rule})")
        return approve

    return on_ask
