"""The kernel as a target: the case that each seed gives, and how one is run."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from typing import cast

import trio
from pydantic import JsonValue, ValidationError

from lockgate.capabilities.failures import gravest
from lockgate.capabilities.values import first_fault
from lockgate.client import LockgateError, UsageError
from lockgate.fuzzing.findings import Case, Finding, require
from lockgate.fuzzing.kernel import scripts
from lockgate.fuzzing.kernel.channels import IN_LINES
from lockgate.fuzzing.kernel.conversation import PATIENCE, Names
from lockgate.fuzzing.kernel.playing import Play, Setup
from lockgate.fuzzing.kernel.scenes import SCENES
from lockgate.fuzzing.kernel.scratch import Scratch, scratch_kernel
from lockgate.fuzzing.kernel.scripts import Dice, Ending, Message
from lockgate.fuzzing.kernel.shape import Shape
from lockgate.fuzzing.kernel.world import World, scratch_world

OnUnreached = Callable[[str, str], None]
"""Is told of each scene once, with what its front end heard. A policy's rule or an old host may be the cause."""

SECONDS_FOR_A_CASE = 5 * PATIENCE
_ROLES = [scene.role for scene in SCENES.values()]


def case_of(seed: int, scenes: Sequence[str] = tuple(SCENES)) -> Case:
    """Consecutive seeds go through the scenes in turn, and then through those that have a greater share."""
    turns = [name for turn in range(100) for name in scenes if SCENES[name].weight > turn]
    scene, dice = SCENES[name := turns[seed % len(turns)]], Dice(seed)
    steps = scripts.script(dice, scene.role)
    setup = Setup(
        scene=name,
        point=dice.choice(scene.points),
        level=dice.choice(scene.levels),
        audience=dice.choice(scene.audiences),
        burst=dice.pick(1, 8, 32, 32) if len(steps) < 500 else 32,
        ending=scripts.ending(dice, scene.role, _ROLES, resumes=scene.resumes, lines=scene.process in IN_LINES),
    )
    steps += scripts.violations(dice, scene.role, _ROLES, scene.weight)
    return Case.model_construct(setup=setup.model_dump(mode="json"), steps=cast(tuple[JsonValue, ...], tuple(steps)))


class KernelTarget:
    def __init__(self, scratch: Scratch, scenes: Sequence[str], on_unreached: OnUnreached) -> None:
        self.answered: dict[str, Counter[str]] = defaultdict(Counter)
        """For each scene in which a process was taken over, the requests that got a reply, by kind."""
        self._scratch, self._scenes, self._on_unreached = scratch, scenes, on_unreached
        self._unreached: set[str] = set()
        self._left = Names()

    def case(self, seed: int) -> Case:
        return case_of(seed, self._scenes)

    async def run(self, case: Case, counts: Counter[str]) -> None:
        setup, steps = _setup_of(case), cast(Sequence[Message], case.steps)
        if not await self._play(setup, [step for step in steps if "_violation" not in step], counts):
            return
        for step in (step for step in steps if "_violation" in step):
            ending = Ending(name=str(step["_violation"]), then="be ended", messages=(step,))
            await self._play(setup.model_copy(update={"ending": ending}), (), counts)

    async def _play(self, setup: Setup, steps: Sequence[Message], counts: Counter[str]) -> bool:
        """Whether the scene came to its process."""
        scratch = self._scratch
        play, scratch.overheard = Play(scratch, setup, Names(_names(scratch.world) | self._left)), None
        try:
            with trio.move_on_after(SECONDS_FOR_A_CASE) as limit:
                await play.run(steps)
            require(not limit.cancelled_caught, "the kernel hung", f"in the scene {setup.scene!r}")
        except* LockgateError as group:
            await trio.sleep(1)  # A kernel that is stopping closes its channels first.
            if scratch.has_stopped:
                raise Finding("the kernel stopped", f"in the scene {setup.scene!r}") from None
            raise Finding("an honest command failed", str(gravest(group, LockgateError))) from None
        finally:
            counts["messages"] += play.answered.total()
            await self._recover(play)
        if scratch.overheard is not None:
            raise scratch.overheard
        if play.reached:
            self.answered[setup.scene] += play.answered
            return True
        counts["skipped"] += 1
        if setup.scene not in self._unreached:
            self._unreached.add(setup.scene)
            self._on_unreached(setup.scene, str(getattr(play.outcome, "text", play.outcome or "")))
        return False

    async def _recover(self, play: Play) -> None:
        stale = {name.replace("foreign", "stale"): one for name, one in play.names.items() if "foreign" in name}
        self._left |= stale | ({"other_session": [play.session]} if play.session else {})
        with trio.move_on_after(PATIENCE), contextlib.suppress(LockgateError):
            await self._scratch.put_back(play.session)
            return
        await self._scratch.restart()
        await self._scratch.put_back(play.session)


def _setup_of(case: Case) -> Setup:
    """A case may come from a file."""
    try:
        setup = Setup.model_validate(case.setup, strict=False)
    except ValidationError as error:
        raise UsageError(f"that is not a case of the kernel's: {first_fault(error)}") from None
    sound = all(isinstance(step, dict) and isinstance(step.get("kind"), str) for step in case.steps)
    if setup.scene not in SCENES or setup.level not in (0, 1, -1) or not sound:
        raise UsageError("that is not a case that this Lockgate can play")
    return setup


def _names(world: World) -> Names:
    names = Names()
    single = {"home": world.home, "work": world.work, "outside": world.outside}
    levels = {"lowest": world.levels.lowest, "usual": world.usual, "top": world.top}
    urls = {"site": world.site.url, "stranger": world.stranger.url, "calendar": world.calendar.url}
    for name, value in {**single, **levels, **urls}.items():
        names.add(name, value)
    names.add("place", *world.folders)
    names.add("host", *(server.url for server in world.hosts))
    names.add("service", *world.services)
    names.add("service_url", *(server.url for server in world.services.values()))
    names.add("route", *world.routes)
    return names


@contextlib.asynccontextmanager
async def kernel_target(shape: Shape, scenes: Sequence[str], on_unreached: OnUnreached) -> AsyncIterator[KernelTarget]:
    with scratch_world(shape) as world:
        async with scratch_kernel(world) as scratch:
            yield KernelTarget(scratch, scenes, on_unreached)
