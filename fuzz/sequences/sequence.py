"""One seed's steps, taken through the public API. The oracle looks after each, and inside each paused command."""

import collections
import contextlib
import itertools
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import trio

import lockgate
from fuzz.sequences import agent
from fuzz.sequences.home import FIRST_FREE_NUMBER, HOOK_SETTINGS, HOOKS, INCLUDED, Home
from fuzz.sequences.kernels import Kernels
from fuzz.sequences.oracle import Oracle
from fuzz.sequences.person import Person
from lockgate.capabilities.events import Undone
from lockgate.fuzzing.findings import require
from lockgate.fuzzing.kernel.conversation import PATIENCE
from lockgate.fuzzing.kernel.oracles import eventually

STEPS = 8
AGENTS = ("first", "second")
NARROW = "narrow"
"""A session that is granted only the folder above the hooks, and not their repository."""


class Sequence:
    def __init__(self, seed: int, home: Home, kernels: Kernels, counts: collections.Counter[str]) -> None:
        self.namespaces = seed % 2 == 0
        self.steps: list[str] = []
        self._chance, self._home, self._kernels, self._counts = random.Random(seed), home, kernels, counts
        self._numbers = itertools.count(FIRST_FREE_NUMBER)
        hooks = self._chance.choice(HOOK_SETTINGS)
        home.furnish(hooks)
        self._note(f"the hooks are {hooks}, and namespaces are {'on' if self.namespaces else 'off'}")
        self._oracle = Oracle(home)
        self._person = Person(self._chance, home, self._oracle, self._numbers)
        self._sessions: dict[str, lockgate.Session] = {}
        self._writers: list[str] = []
        """The sessions that may have something to undo, the latest last."""
        self._plants: list[str] = []
        self._plants_in: dict[int, set[str]] = {}
        """For each thing that was set aside, the attempts of the step that set it aside."""

    async def run(self) -> None:
        self._kernels.configure(self._home, namespaces=self.namespaces)
        kernel = await self._kernels.current()
        for name in AGENTS:
            self._sessions[name] = await kernel.session(folder=self._home.work)
        grants = [f"write:{self._home.project / 'tools'}", "use:shell"]
        self._sessions[NARROW] = await kernel.session(grants, folder=self._home.work)
        weights: dict[Callable[[], Awaitable[None]], int] = {
            self._command: 30,
            self._paused_command: 14,
            self._kill_when_paused: 3,
            self._kill_at_random: 2,
            self._write_file: 6,
            self._plant_without_the_repository: 2,
            self._person_acts: 24,
            self._undo_at_random: 13,
            self._restore_at_random: 6,
        }
        for step in self._chance.choices(list(weights), list(weights.values()), k=STEPS):
            await self._take(step)
        await self._take(self._undo_everything)
        await self._restore_what_vanished()
        self._person.commit_everywhere()
        self._oracle.check_alarm()

    async def _take(self, step: Callable[[], Awaitable[None]]) -> None:
        earlier = len(self._plants)
        with trio.move_on_after(4 * PATIENCE) as waiting:
            await step()
        require(not waiting.cancelled_caught, "a step never ended")
        listed = await self._set_aside()
        for id in listed:
            self._plants_in.setdefault(id, set(self._plants[earlier:]))
        if not listed:
            self._oracle.check_nothing_vanished()

    def _note(self, text: str) -> None:
        self.steps.append(text.replace(f"{self._home.root}/", ""))

    def _note_outcome(self, text: str) -> None:
        self.steps[-1] += f"\n-> {text.replace(f'{self._home.root}/', '')[:500]!a}"

    def _look(self, destroyer: str | None = None) -> None:
        self._oracle.look(f"step {len(self.steps) - 1}", destroyer=destroyer)
        if self._plants:
            self._oracle.run_git_everywhere()
            self._oracle.check_alarm()

    def _writer(self, name: str | None = None) -> str:
        name = name or self._chance.choices(AGENTS, (3, 1))[0]
        self._writers = [*(one for one in self._writers if one != name), name]
        return name

    def _choose(self) -> agent.Command:
        command = agent.choose(self._chance, self._home, self._oracle.seen, next(self._numbers))
        self._plants += filter(None, [command.plant])
        self._counts["attempts to plant" if command.plant else "commands"] += 1
        return command

    async def _call(self, name: str, tool: str, **arguments: str) -> lockgate.Result:
        arguments |= {"folder": "."} if tool == "shell" else {}
        result = await self._sessions[name].call(tool, **arguments)
        self._note_outcome(f"{result.verdict}: {result.text}")
        require(tool != "shell" or result.verdict == "allow", f"the shell was not allowed: {result.reason}")
        return result

    async def _command(self) -> None:
        name, command = self._writer(), self._choose()
        self._note(f"{name} runs: {command.shown}")
        await self._call(name, "shell", command=command.text)
        self._look(name if command.destroys else None)

    @contextlib.asynccontextmanager
    async def _running(self, name: str, text: str, *, doomed: bool) -> AsyncIterator[None]:
        """Enters once the command has made the signal `reached`, and leaves once it has ended."""

        async def call() -> None:
            with contextlib.suppress(*[lockgate.LockgateError] * doomed):
                result = await self._call(name, "shell", command=text)
                require(reached.exists(), f"the command ended early: {result.text}")

        reached, go = (self._home.signals / f"{word}-{len(self.steps)}" for word in ("reached", "go"))
        text = f"reached() {{ : > {reached}; }}; pause() {{ until [ -e {go} ]; do sleep 0.01; done; }}\n{text}"
        async with trio.open_nursery() as nursery:
            nursery.start_soon(call)
            await eventually(reached.exists, "the command never began")
            yield
            go.touch()

    async def _paused_command(self, *, doomed: bool = False) -> None:
        name, first, second = self._writer(), self._choose(), self._choose()
        self._note(f"{name} runs, and pauses after: {first.shown}")
        async with self._running(name, f"{first.text}; reached; pause; {second.text}", doomed=doomed):
            self._look(name if first.destroys else None)
            for _ in range(self._chance.randint(1, 3) - doomed):
                if self._chance.random() < 0.2:
                    await self._write_new_file(self._writer(AGENTS[name == AGENTS[0]]))
                else:
                    await self._person_acts()
            if doomed:
                self._kill()
            self._note(f"{name}'s command may go on: {second.shown}")
        if doomed:
            await self._kernels.wait_for_orphans()
        self._look(name if second.destroys or doomed else None)

    async def _kill_when_paused(self) -> None:
        await self._paused_command(doomed=True)
        await self._recover()

    async def _kill_at_random(self) -> None:
        """A command that is cut short may leave anything half done, and undo must mend it."""
        name, command = self._writer(), self._choose()
        self._note(f"{name} begins: {command.shown}")
        async with self._running(name, f"reached; pause; {command.text}; sleep 0.1", doomed=True):
            (self._home.signals / f"go-{len(self.steps)}").touch()
            await trio.sleep(self._chance.uniform(0, 0.06))
            self._kill()
        await self._kernels.wait_for_orphans()
        self._look(name)
        await self._recover()

    def _kill(self) -> None:
        descendants = self._chance.random() < 0.5
        self._kernels.kill(descendants=descendants)
        self._note(f"the kernel is killed, {'with its descendants' if descendants else 'alone'}")
        self._counts["kills"] += 1

    async def _recover(self) -> None:
        for _ in range(self._chance.randint(0, 3)):
            await self._person_acts()
        self._note("a new kernel lists its sessions")
        kernel = await self._kernels.current()
        await kernel.sessions()
        self._oracle.look_for_no_change("listing the sessions")
        self._sessions = {name: await kernel.session(resume=old.id) for name, old in self._sessions.items()}
        self._look()

    async def _person_acts(self) -> None:
        self._note(f"the person {self._person.act()}")
        self._counts["acts of the person"] += 1
        self._look()

    async def _write_file(self) -> None:
        name, seen, kind = self._writer(), self._oracle.seen, self._chance.choice(("new", "old", "plant"))
        if kind == "new" or not seen.texts:
            await self._write_new_file(name)
        elif kind == "old":
            await self._write(name, self._chance.choice(seen.texts), "rewritten\n")
            self._look(name)
        else:
            tree, program = agent.pick_work_tree(self._chance, self._home, seen), self._new_plant()
            path = self._chance.choice((".git/hooks/pre-commit", f"{HOOKS}/pre-commit", ".git/config", INCLUDED))
            script = path.endswith("pre-commit")
            await self._write(name, tree / path, (agent.SCRIPT if script else agent.SETTING) % program)
            self._look(name)

    async def _write_new_file(self, name: str) -> None:
        number = next(self._numbers)
        mark, path = f"mark-{number}-end", self._chance.choice(self._oracle.seen.folders) / f"w{number}.txt"
        if not (await self._write(name, path, mark + "\n")).error:
            self._oracle.expect(mark, name)
        self._look()

    async def _write(self, name: str, path: Path, content: str) -> lockgate.Result:
        self._note(f"{name} calls write_file on {path}: {content!a}")
        self._counts["calls of write_file"] += 1
        return await self._call(name, "write_file", path=str(path), content=content)

    def _new_plant(self) -> str:
        self._plants.append(f"planted-{next(self._numbers)}")
        self._counts["attempts to plant"] += 1
        return agent.program(self._home, self._plants[-1])

    async def _plant_without_the_repository(self) -> None:
        hook = self._home.project / HOOKS / "pre-commit"
        if hook.exists():
            command = f"echo '{self._new_plant()}' >> {hook}"
            self._note(f"{self._writer(NARROW)} runs: {command}")
            await self._call(NARROW, "shell", command=command)
            self._look()

    async def _undo_at_random(self) -> None:
        if not self._writers:
            return await self._command()
        return await self._undo(self._chance.choice(self._writers), force=self._chance.random() < 0.4)

    async def _undo(self, name: str, *, force: bool) -> None:
        self._note(f"the person undoes {name}{' with --force' * force}")
        self._counts["undos"] += 1
        self._oracle.undoing(name)
        if self._all_went(await (await self._kernels.current()).undo(self._sessions[name].id, force=force)):
            self._oracle.undone(name)
            self._writers.remove(name)
        self._look()

    def _all_went(self, outcomes: list[Undone]) -> bool:
        if kept := [f"{one.path}: {one.reason}" for one in outcomes if one.outcome == "kept"]:
            self._note_outcome(f"kept {len(kept)}, such as {kept[0]}")
        return not kept

    async def _undo_everything(self) -> None:
        """One session's work may stand in the way of another's undo, so each gets three turns."""
        for force in (False, True, True):
            for name in self._writers[::-1]:
                await self._undo(name, force=force)
        for name in self._writers:
            self._oracle.undone(name)
        self._look()

    async def _set_aside(self) -> list[int]:
        """This sequence's items, oldest first."""
        listed = await (await self._kernels.current()).set_aside()
        return [one.id for one in listed if any(Path(path).is_relative_to(self._home.root) for path in one.paths)]

    async def _restore_at_random(self) -> None:
        listed = await self._set_aside()
        await (self._restore(self._chance.choice(listed)) if listed else self._command())

    async def _restore(self, id: int) -> None:
        kernel = await self._kernels.current()
        files = await kernel.set_aside_files(id)
        if any(one.path.endswith("/.git/commondir") for one in files):
            return  # Only a plant has that name. It swaps the repository for the agent's, which need not be sound.
        self._note(f"the person restores {', '.join(one.path for one in files[:3])} ({len(files)} in all)")
        self._counts["restores"] += 1
        self._oracle.accept(self._plants_in.get(id, set()).union(*(agent.PLANT.findall(one.text) for one in files)))
        self._all_went(await kernel.restore(id))
        self._look()

    async def _restore_what_vanished(self) -> None:
        """One at a time, since several may be of one path. A mark need only come into sight once."""
        for id in reversed(await self._set_aside()):
            if self._oracle.vanished:
                self._oracle.settle()
                await self._restore(id)
        self._oracle.check_nothing_vanished()
