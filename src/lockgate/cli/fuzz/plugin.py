"""`lockgate fuzz plugin`."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from pydantic import BaseModel, Field, ValidationError

from lockgate.capabilities.values import first_fault
from lockgate.cli.fuzz import running
from lockgate.cli.options import Places, Policy
from lockgate.cli.screen import Aside
from lockgate.client import UsageError
from lockgate.fuzzing.plugins.entry import find_entry, is_path
from lockgate.fuzzing.plugins.target import open_plugin
from lockgate.fuzzing.runs import Opener

CALL_SECONDS = 10
MAX_SAMPLE = 1024 * 1024


class _Options(BaseModel):
    """What a finding is saved with. Paths are as they were typed, so that it replays in another checkout."""

    name: str
    policy: str | None = None
    call_seconds: Annotated[int, Field(ge=1, le=3_600)] = CALL_SECONDS
    ignore: list[str] = []


def plugin(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As in [tools.NAME], or a plugin's path.")],
    seconds: running.Seconds = None,
    cases: running.Cases = None,
    seed: running.Seed = None,
    tool: Annotated[
        list[str] | None, typer.Option("--tool", metavar="NAME", help="Call only this tool. May be repeated.")
    ] = None,
    sample: Annotated[
        list[Path] | None,
        typer.Option("--sample", metavar="FILE", help="A valid file or reply, to start from. May be repeated."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option("--ignore", metavar="TEXT", help="Go on past findings that say this. May be repeated."),
    ] = None,
    call_seconds: Annotated[
        int, typer.Option("--call-seconds", metavar="N", min=1, max=3_600, help="A longer call is a hang. Default: 10.")
    ] = CALL_SECONDS,
    output: running.Output = Path(),
    policy: Policy = None,
) -> int:
    """Call a plugin's tools with random input, to find crashes, hangs and attempts to reach past their handles.

    It runs in the sandbox, on scratch files and stand-in servers. Your own are not touched.
    """
    if ignore and "" in ignore:
        raise typer.BadParameter("it is empty, and would hide every finding", param_hint="--ignore")
    policy = Places(policy, None).policy
    options = _Options(
        name=name, policy=None if is_path(name) else policy, call_seconds=call_seconds, ignore=ignore or []
    ).model_dump()
    opening = opener(options, tool or (), [_read_sample(path) for path in sample or ()])
    return running.fuzz("plugin", options, opening, running.budget(seconds, cases), seed, output)


def opener(saved: running.Options, only: Sequence[str] = (), samples: Sequence[bytes] = ()) -> Opener:
    try:
        options = _Options.model_validate(saved)
    except ValidationError as error:
        raise UsageError(f"the finding's options are damaged: {first_fault(error)}") from None
    entry, note = find_entry(options.name, options.policy), functools.partial(Aside().entry, "note")
    return lambda: open_plugin(
        entry, options.call_seconds, only=only, ignore=options.ignore, samples=samples, note=note
    )


def _read_sample(path: Path) -> bytes:
    if not os.path.isfile(path) or path.stat().st_size > MAX_SAMPLE:
        raise UsageError(f"{path}: a sample is a file of at most {MAX_SAMPLE // 2**20} MiB")
    return path.read_bytes()
