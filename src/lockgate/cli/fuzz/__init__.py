"""`lockgate fuzz`: the table of its targets, and the command that replays a finding of any of them."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from lockgate.cli.fuzz import kernel, plugin, running
from lockgate.cli.options import new_app
from lockgate.client import UsageError
from lockgate.fuzzing.findings import SavedFinding
from lockgate.fuzzing.runs import Opener

OPENERS: dict[str, Callable[[running.Options], Opener]] = {"kernel": kernel.opener, "plugin": plugin.opener}
"""How each target is opened from the options that a finding was saved with."""

app = new_app()
app.command()(kernel.kernel)
app.command()(plugin.plugin)


@app.callback()
def fuzz() -> None:
    """Look for faults, on scratch files and servers.

    Exits with 0 if nothing is found, and with 1 on a finding, which is saved as a file that replays.
    """


@app.command()
def replay(file: Annotated[Path, typer.Argument(metavar="FILE", help="A finding that a run saved.")]) -> int:
    """Run a saved finding again. Exits with 1 if it still fails."""
    saved = SavedFinding.load(file)
    if saved.target not in OPENERS:
        raise UsageError(f"{file} is a finding of {saved.target!r}, which this Lockgate cannot fuzz.")
    return running.replay(OPENERS[saved.target](saved.options), saved)
