"""`lockgate undo`: puts back what a session changed, and says so when it could not."""

import sys
from typing import Annotated

import typer

from lockgate.capabilities.events import Undone
from lockgate.cli.options import Json, Places, Policy, State, new_app, print_json
from lockgate.cli.screen import Screen, Tone

app = new_app()


@app.command()
def undo(
    session: Annotated[
        str | None, typer.Argument(metavar="SESSION", help="Default: the latest that changed anything.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Also undo what has been changed since.")] = False,
    as_json: Json = False,
    policy: Policy = None,
    state: State = None,
) -> int:
    """Put back the files, mail, events and notes that a session changed.

    The files that this replaces are set aside, for `lockgate restore`. Exits with 1 if any was kept as it is.
    """
    places = Places(policy, state)
    files = places.query(lambda kernel: kernel.undo(session, force=force), "for things to be put back")
    if as_json:
        print_json(*files)
    else:
        show_undone(Screen(sys.stdout), by_repository(files), places)
    return int(any(file.outcome == "kept" for file in files))


def show_undone(screen: Screen, files: list[Undone], places: Places, nothing: str = "Nothing to undo.") -> None:
    if not files:
        screen.say(nothing)
    for file in files:
        tone: Tone = "yellow" if file.outcome == "kept" else "green"
        words = f"{file.path}: {file.reason}" if file.reason else file.path
        screen.columns([(f"{file.outcome:<8}", tone)], words)
    for id in {file.set_aside for file in files} - {None}:
        screen.say(f"Set aside what was there. `{places.command('restore', str(id))}` brings it back.")


def by_repository(files: list[Undone]) -> list[Undone]:
    """One line stands for all that went back inside a `.git` folder."""
    named, lines = {file.path for file in files}, {}
    for file in files:
        top, inside, _ = file.path.partition("/.git/")
        if not inside or file.reason is not None:
            lines[file.path] = file
        elif (folder := f"{top}/.git") not in named:
            lines[folder] = file.model_copy(update={"path": folder, "outcome": "restored"})
    return list(lines.values())
