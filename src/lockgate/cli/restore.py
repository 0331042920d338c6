"""`lockgate restore`: lists what Lockgate set aside, shows it, or puts it back."""

import sys
from typing import Annotated

import typer

from lockgate.capabilities.events import SetAside, SetAsideFile
from lockgate.cli.options import Json, Places, Policy, State, new_app, print_json
from lockgate.cli.screen import Screen
from lockgate.cli.text import prose, unmarked
from lockgate.cli.undo import show_undone
from lockgate.client import UsageError
from lockgate.wording import count, local_time, set_aside_words

_KINDS = {"folder": "a folder", "absent": "not there, so restoring removes it", "lost": "no copy of it was kept"}

app = new_app()


@app.command()
def restore(
    id: Annotated[int | None, typer.Argument(metavar="ID", help="The item to put back. Default: list them.")] = None,
    show: Annotated[bool, typer.Option("--show", help="Print what the item holds, and change nothing.")] = False,
    as_json: Json = False,
    policy: Policy = None,
    state: State = None,
) -> int:
    """List what a guard, an undo or a restore set aside, or put one item back.

    Whatever that replaces is set aside in its turn. Exits with 1 if any part could not be put back.
    """
    places, screen = Places(policy, state), Screen(sys.stdout)
    if id is None:
        if show:
            raise UsageError("--show needs an item's number, as in: lockgate restore 3 --show")
        items = places.query(lambda kernel: kernel.set_aside())
        print_json(*items) if as_json else _list(screen, items, places)
        return 0
    if show:
        held = places.query(lambda kernel: kernel.set_aside_files(id))
        print_json(*held) if as_json else _show(screen, held)
        return 0
    files = places.query(lambda kernel: kernel.restore(id), "for things to be put back")
    print_json(*files) if as_json else show_undone(screen, files, places, "It was all in place already.")
    return int(any(file.outcome == "kept" for file in files))


def _list(screen: Screen, items: list[SetAside], places: Places) -> None:
    if not items:
        screen.say("Nothing is set aside.")
        return
    for item in items:
        words = set_aside_words(item.paths, item.count, item.reason)
        screen.columns([(f"{item.id:>3}", "strong"), (f"{local_time(item.created)}  {item.session}", "quiet")], words)
    screen.command("look", places.command("restore", "ID", "--show"))
    screen.command("restore", places.command("restore", "ID"))


def _show(screen: Screen, files: list[SetAsideFile]) -> None:
    """Each line of content is indented behind a bar, so that none can pass for a heading."""
    for file in files:
        if file.kind != "file":
            screen.say(f"{file.path}: {_KINDS.get(file.kind, f'a link to {file.text}')}", "strong")
            continue
        screen.say(f"{file.path}: a file with mode {file.mode:o}", "strong")
        lines = unmarked(prose(file.text.replace("\r", r"\r"))).removesuffix("\n").split("\n") if file.text else []
        screen.write("".join(f"  | {line}\n" for line in lines))
        if file.unshown:
            screen.say(f"  and {count(file.unshown, 'more byte')}, not shown", "yellow")
