"""`lockgate fuzz kernel`: hostile processes against a scratch kernel."""

import functools
from pathlib import Path
from typing import Annotated

import typer

from lockgate.capabilities.suggestions import suggestion
from lockgate.cli.fuzz import running
from lockgate.cli.screen import Aside
from lockgate.client import UsageError
from lockgate.fuzzing.kernel import shape
from lockgate.fuzzing.kernel.scenes import SCENES
from lockgate.fuzzing.kernel.target import kernel_target
from lockgate.fuzzing.runs import Opener

Messages = Annotated[
    int | None, typer.Option("--messages", metavar="N", min=1, help="Stop once this many have been answered.")
]
Scenes = Annotated[
    list[str] | None,
    typer.Option("--scene", metavar="NAME", help=f"Play only this. May be repeated. One of: {', '.join(SCENES)}."),
]
Policy = Annotated[
    str | None,
    typer.Option("--policy", metavar="FILE", help="Fuzz under a copy of this policy's shape. Default: the fuzzer's."),
]


def kernel(
    seconds: running.Seconds = None,
    cases: running.Cases = None,
    messages: Messages = None,
    seed: running.Seed = None,
    scenes: Scenes = None,
    policy: Policy = None,
    output: running.Output = Path(),
) -> int:
    """Take over a scratch kernel's processes, and check its invariants.

    Your own files, servers, secrets and state folder are never used.
    """
    if policy == "":
        raise typer.BadParameter("it is empty", param_hint="--policy")
    for name in scenes or ():
        if name not in SCENES:
            raise UsageError(f"there is no scene {name!r}{suggestion(name, list(SCENES))}")
    theirs = {} if policy is None else shape.read_policy(Path(policy).expanduser())
    options: running.Options = {"shape": shape.shape_of(theirs)}
    if left_out := shape.left_out(theirs):
        Aside().entry("policy", f"Not copied, since the fuzzer has its own or needs none: {', '.join(left_out)}")
    chosen = opener(options, tuple(dict.fromkeys(scenes or SCENES)))
    return running.fuzz("kernel", options, chosen, running.budget(seconds, cases, messages=messages), seed, output)


def opener(options: running.Options, scenes: tuple[str, ...] = tuple(SCENES)) -> Opener:
    if not isinstance(copied := options.get("shape"), dict):
        raise UsageError("that finding has no policy's shape")
    return functools.partial(kernel_target, copied, scenes, _say_unreached)


def _say_unreached(scene: str, why: str) -> None:
    Aside().entry("skipped", f"The scene {scene} did not come to its process. {why[:200]}", "yellow")
