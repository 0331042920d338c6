"""`lockgate prune`: drops old undo copies and transcripts, and says how much space that gave back."""

import sys
from typing import Annotated, Literal

import typer

from lockgate.capabilities.control import Pruned
from lockgate.cli.options import Json, Places, Policy, State, new_app, print_json
from lockgate.cli.screen import Screen
from lockgate.client import Kernel
from lockgate.client.pruning import KINDS, size_on_disk, sizes_by_kind
from lockgate.wording import count, paths_words, size_words

app = new_app()


@app.command()
def prune(
    older_than: Annotated[
        str | None,
        typer.Option("--older-than", metavar="TIME", help="Sessions unused for this long. Default: the policy's."),
    ] = None,
    only: Annotated[Literal["undo", "transcript"] | None, typer.Option("--only", help="Keep the other kind.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
    as_json: Json = False,
    policy: Policy = None,
    state: State = None,
) -> None:
    """Remove the undo copies and transcripts of old sessions, and give the space back to the disk.

    The ledger, set-aside items and sessions that are in use lose nothing. This cannot be undone.
    """
    places = Places(policy, state)

    async def work(kernel: Kernel) -> tuple[str, int, list[Pruned]]:
        return kernel.state, size_on_disk(kernel.state), await kernel.prune(older_than, only=only, dry_run=dry_run)

    folder, before, found = places.query(work, "for the state folder to be pruned")
    if as_json:
        print_json(*found)
        return
    screen = Screen(sys.stdout)
    _show(screen, found, dry_run=dry_run)
    if not found and older_than is None:
        screen.say("Without --older-than, it goes by `keep_undo_days` and `keep_transcript_days` in [ledger].")
        screen.command("try", places.command("prune", "--older-than", "30d", "--dry-run"))
    after = size_on_disk(folder)
    shrank = f", down from {size_words(before)}" if not dry_run and before - after > 100_000 else ""
    screen.say(f"The state folder takes {size_words(after)}{shrank}.")


def _show(screen: Screen, found: list[Pruned], *, dry_run: bool) -> None:
    if not found:
        screen.say("Nothing to prune.")
    gone = [one for one in found if not one.in_use]
    for what, size in sizes_by_kind(gone).items():
        if sessions := sum(one.what == what for one in gone):
            whose = f"the {KINDS[what]} of {count(sessions, 'session')}"
            screen.say(f"Would prune {whose}: up to {size_words(size)}." if dry_run else f"Pruned {whose}.")
    if busy := list(dict.fromkeys(one.session for one in found if one.in_use)):
        screen.say(f"Kept what is in use or has a held call: {paths_words(busy[:3], len(busy))}.", "yellow")
