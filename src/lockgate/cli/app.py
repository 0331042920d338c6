"""The table of commands, and the one place where a failure becomes a line and an exit status.

A command's module is imported only when that command is used, so `lockgate --help` is quick.
"""

import contextlib
import importlib
import io
import json
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_command

import lockgate
from lockgate.cli.screen import complain

FAILED = 1
BAD_USAGE = 2

# Each is a module of this package with a Typer named `app`.
COMMANDS = {
    "run": "Give the agent a task.",
    "chat": "Talk with the agent, for many turns.",
    "exec": "Run your own agent, such as claude or codex, confined.",
    "demo": "Watch a leak being held, with no key or network.",
    "init": "Write a policy, and set up a model, accounts or search.",
    "login": "Log in to a mailbox, calendar or MCP server with OAuth.",
    "doctor": "Test the confinement on this host, and the policy.",
    "tools": "List what each tool may touch, call one, or pin a server.",
    "mcp": "Offer the policy's tools to an MCP client, on stdio.",
    "phone": "Pair a phone with the chat channel, or unpair it.",
    "sessions": "List the latest sessions.",
    "approvals": "List and answer held calls.",
    "dashboard": "See sessions, held calls and settings in a browser.",
    "serve": "Stay up: the dashboard, schedules and a chat channel.",
    "schedules": "List the policy's schedules, or run one now.",
    "explain": "Say why a call got its verdict, or what one would get.",
    "relabel": "Show or set the label of a file or a note.",
    "undo": "Put back what a session changed.",
    "restore": "List what was set aside, or put it back.",
    "prune": "Remove old undo copies and transcripts, to free space.",
    "ledger": "Show, export or verify the record, or forget a session.",
    "fuzz": "Look for faults in the kernel or in a plugin.",
}


def load(name: str) -> typer.Typer:
    command: typer.Typer = importlib.import_module(f"lockgate.cli.{name}").app
    return command


class _Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name, summary in COMMANDS.items():
            self.add_command(TyperCommand(name, help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name = args[0]
        if name in COMMANDS:
            self.add_command(get_command(load(name)), name)
        return super().resolve_command(ctx, args)


app = typer.Typer(cls=_Commands, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Run an AI agent that holds no authority: its tools are confined, and one gate decides each call."""
    if version:
        print(f"lockgate {lockgate.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def dispatch(arguments: list[str]) -> int:
    """Run a command line, and return its exit status."""
    _prepare_streams()
    if "_LOCKGATE_COMPLETE" in os.environ:
        # typer would fold a long description, and fish would offer its second line as a word.
        os.environ["COLUMNS"] = "1000"
    try:
        colour = False if os.environ.get("NO_COLOR") else None
        status = get_command(app).main(arguments, prog_name="lockgate", standalone_mode=False, color=colour)
        sys.stdout.flush()
        return int(status or 0)
    except BrokenPipeError:
        return FAILED
    except typer.TyperException as error:
        return _fail(error.format_message(), error.exit_code, arguments)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}", FAILED, arguments)
    except lockgate.LockgateError as error:
        return _fail(str(error), BAD_USAGE if isinstance(error, lockgate.UsageError) else FAILED, arguments)
    finally:
        _drop_unwritable()


def _fail(reason: str, status: int, arguments: list[str]) -> int:
    complain(reason)
    if "--json" in arguments:
        event = {"event": "error", "usage": status == BAD_USAGE, "reason": reason}
        with contextlib.suppress(OSError):
            print(json.dumps(event, separators=(",", ":")))
    return status


def _prepare_streams() -> None:
    """A stream that was closed becomes /dev/null, and what an encoding lacks is written as an escape."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _drop_unwritable() -> None:
    """Python flushes once more as it exits, and would report the same failure again."""
    for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
