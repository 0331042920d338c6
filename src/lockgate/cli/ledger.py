"""`lockgate ledger`: shows, exports and verifies the record, and forgets sessions.

Verifying says what it did not establish.
"""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import aclosing, contextmanager
from typing import Annotated

import typer
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from lockgate.capabilities.chain import FORMAT, ChainBroken, Row, Verifier
from lockgate.cli.export import Checkpoint, Header, read_checkpoints, read_export
from lockgate.cli.options import Json, Places, Policy, State, new_app, print_json
from lockgate.cli.rows import show_row
from lockgate.cli.screen import Screen
from lockgate.cli.waiting import WAITING
from lockgate.client import Kernel, LockgateError, UsageError
from lockgate.verification import Anchored, public_key
from lockgate.wording import count

app = new_app()


@app.callback(invoke_without_command=True)
def ledger(context: typer.Context) -> None:
    """Show, export or verify the record of decisions, or forget a session."""
    if context.invoked_subcommand is None:
        print(context.get_help())


@app.command()
def show(
    session: Annotated[str | None, typer.Argument(metavar="SESSION", help="Only this session's rows.")] = None,
    last: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the latest rows.")] = None,
    as_json: Json = False,
    policy: Policy = None,
    state: State = None,
) -> None:
    """Show the rows, with their decrypted detail."""

    async def print_rows(kernel: Kernel) -> None:
        screen, empty = Screen(sys.stdout), True
        async with aclosing(kernel.ledger(session, last=last, detail=True)) as entries:
            async for entry in entries:
                empty = False
                if as_json:
                    print_json(entry)
                else:
                    show_row(screen, entry)
        if empty and not as_json:
            screen.say("The ledger is empty.")

    Places(policy, state).query(print_rows, None)


@app.command()
def export(policy: Policy = None, state: State = None) -> None:
    """Sign the chain, and print it as JSON Lines, with no content."""

    async def print_rows(kernel: Kernel) -> None:
        last = await kernel.checkpoint()
        print_json(Header(format=FORMAT, key=kernel.ledger_key))
        written = 0
        if not sys.stdout.isatty():
            WAITING.show(lambda: f"for the export: {written:,} of {count(last.seq, 'row')}")
        async with aclosing(kernel.ledger(before=last.seq + 1)) as entries:
            async for entry in entries:
                print(entry.row.model_dump_json(ensure_ascii=True))
                written += 1

    Places(policy, state).query(print_rows)


@app.command("checkpoint")
def print_checkpoint(policy: Policy = None, state: State = None) -> None:
    """Print a signed checkpoint, to keep elsewhere.

    With it, `verify --checkpoint` exposes a ledger that has since been cut short or rewritten.
    """

    async def sign(kernel: Kernel) -> Checkpoint:
        return Checkpoint(format=FORMAT, key=kernel.ledger_key, row=await kernel.checkpoint())

    print_json(Places(policy, state).query(sign))


@app.command()
def forget(
    session: Annotated[str, typer.Argument(metavar="SESSION", help='Its id, a prefix, or "last".')],
    policy: Policy = None,
    state: State = None,
) -> None:
    """Destroy a session's key, and so its content.

    The sessions that it delegated to go too, and what they set aside. The chain still verifies. This cannot be undone.
    """

    async def work(kernel: Kernel) -> None:
        items = await kernel.set_aside()
        for forgotten in await kernel.forget(session):
            gone = ", ".join(str(item.id) for item in items if item.session == forgotten)
            print(f"Forgot session {forgotten}{f', and what was set aside as {gone}' if gone else ''}.")

    Places(policy, state).query(work, None)


@app.command()
def verify(
    file: Annotated[str | None, typer.Argument(metavar="FILE", help='An export, or "-".')] = None,
    key: Annotated[str | None, typer.Option(metavar="HEX", help="The public key to check against.")] = None,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="FILE", help="Saved checkpoints that the chain must hold.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail if the last rows are unsigned.")] = False,
    policy: Policy = None,
    state: State = None,
) -> int:
    """Check the chain and its signatures, here or in an export.

    Names the first bad row, and exits with 1.
    """
    if file == checkpoint == "-":
        raise UsageError("standard input can be the export or the checkpoints, and not both")
    checkpoints = [] if checkpoint is None else _read_saved(checkpoint)
    trusted, saved = _trusted_key(key, checkpoints), [one.row for one in checkpoints]
    try:
        if file is None:
            verifier = Places(policy, state).query(lambda kernel: _verify_kernel(kernel, trusted, saved))
        else:
            verifier = _verify_file(file, trusted, saved)
    except ChainBroken as error:
        raise LockgateError(f"the ledger does not verify: {error}") from None
    _report(Screen(sys.stdout), verifier, key_from_file=file is not None and trusted is None)
    if saved:
        latest = max(row.seq for row in saved)
        Screen(sys.stdout).say(f"Rows 1 to {latest:,} are as they were when the checkpoint was saved.", "green")
    return int(strict and verifier.signed < verifier.rows)


@app.command("key")
def print_key(policy: Policy = None, state: State = None) -> None:
    """Print the public key that checks this ledger."""

    async def its_key(kernel: Kernel) -> str:
        return kernel.ledger_key

    print(Places(policy, state).query(its_key))


async def _verify_kernel(kernel: Kernel, key: Ed25519PublicKey | None, saved: Iterable[Row]) -> Verifier:
    verifier, rows = Anchored(key or public_key(kernel.ledger_key), saved), (await kernel.overview()).rows
    with WAITING.showing(lambda: f"for the check: {verifier.rows:,} of {count(rows, 'row')}"):
        return await verifier.check_kernel(kernel)


def _verify_file(path: str, key: Ed25519PublicKey | None, saved: Iterable[Row]) -> Verifier:
    with _opened(path) as file:
        header, rows = read_export(file)
        verifier = Anchored(key or public_key(header.key), saved)
        with WAITING.showing(lambda: f"for the check: {count(verifier.rows, 'row')} so far"):
            return verifier.check_rows(rows)


def _read_saved(path: str) -> list[Checkpoint]:
    with _opened(path) as file:
        return read_checkpoints(file)


@contextmanager
def _opened(path: str) -> Iterator[io.BufferedReader]:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb") as file:
            yield file
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _trusted_key(given: str | None, checkpoints: list[Checkpoint]) -> Ed25519PublicKey | None:
    """A checkpoint that was kept elsewhere vouches for its key as --key does."""
    keys = [public_key(text) for text in (given, *(one.key for one in checkpoints[:1])) if text is not None]
    if any(key != keys[0] for key in keys):
        raise UsageError("the checkpoint was saved from a ledger with another key than --key")
    return next(iter(keys), None)


def _report(screen: Screen, verifier: Verifier, *, key_from_file: bool) -> None:
    unsigned = verifier.rows - verifier.signed
    if not verifier.rows:
        screen.say("The ledger is empty.")
    elif not verifier.signed:
        screen.say(f"The chain of {count(verifier.rows, 'row')} is unbroken, but none is signed.", "yellow")
    else:
        screen.say(f"The ledger verifies: {count(verifier.rows, 'row')}, {verifier.signed:,} signed.", "green")
    if unsigned:
        rows = f"{count(unsigned, 'row')} after the last checkpoint"
        screen.say(f"Unsigned: {rows}, which anyone could have written.", "yellow")
    if key_from_file:
        screen.say("The key came from the file itself, so this does not show who signed it.", "yellow")
        screen.say("To check that, pass --key with what `lockgate ledger key` prints on the ledger's machine.")
