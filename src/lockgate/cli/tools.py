"""`lockgate tools`: what each tool may touch, one call made by hand through the usual gate, and servers' pins."""

import sys
from typing import Annotated

import typer

from lockgate.capabilities.events import SLIPS, Event, Printed, Result, SetAside
from lockgate.cli.arguments import Arguments, arguments_in
from lockgate.cli.interrupts import Interrupts
from lockgate.cli.inventory import show_tool
from lockgate.cli.options import Grants, Json, Level, Places, Policy, Resume, State, new_app, print_json
from lockgate.cli.pins import review
from lockgate.cli.progress import Progress, show_answers
from lockgate.cli.prompt import terminal_prompt
from lockgate.cli.screen import Aside, Screen, complain
from lockgate.cli.text import prose
from lockgate.client import UsageError

HELD = 3

app = new_app()


@app.callback(invoke_without_command=True)
def tools(
    context: typer.Context, grant: Grants = None, as_json: Json = False, policy: Policy = None, state: State = None
) -> None:
    """List the tools and what each may touch, call one, or pin an MCP server."""
    if context.invoked_subcommand is None:
        list_(None, grant, as_json, policy, state)
    else:
        context.default_map = {context.invoked_subcommand: {name: one for name, one in context.params.items() if one}}


@app.command("list")
def list_(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="One tool, plugin or server.")] = None,
    grant: Grants = None,
    as_json: Json = False,
    policy: Policy = None,
    state: State = None,
) -> None:
    """Show each tool, its handles and all that is behind them.

    A call gets handles only to what its own arguments name, and the gate decides it first.
    """
    everything, notices = Places(policy, state).query(lambda kernel: kernel.reach(grant))
    for notice in notices:
        Aside().entry("note", notice)
    if name is None:
        shown = [one for one in everything if one.offered or one.plugin]
    elif not (shown := [one for one in everything if name in (one.spec.name, one.plugin)]):
        raise UsageError(f"no tool is named {name!r} or comes from it; `lockgate tools list` shows them all")
    if as_json:
        print_json(*shown)
        return
    screen = Screen(sys.stdout)
    for number, reach in enumerate(shown):
        if number:
            screen.say()
        show_tool(screen, reach)


@app.command()
def call(
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="As `lockgate tools` lists it.")],
    words: Arguments = None,
    grant: Grants = None,
    resume: Resume = None,
    level: Level = None,
    unattended: Annotated[bool, typer.Option("--unattended", help="Hold the call instead of asking.")] = False,
    as_json: Json = False,
    policy: Policy = None,
    state: State = None,
) -> int:
    """Make one call as a model would, through the gate and the sandbox.

    Exit status: 0 done, 1 denied or failed, 2 bad usage or policy, 3 held.
    """
    places, arguments = Places(policy, state), arguments_in(words or [])
    with terminal_prompt(Aside(), wanted=not unattended) as prompt:
        progress = Progress(Screen(sys.stdout), Aside(), attended=bool(prompt))

        def show(event: Event) -> None:
            if isinstance(event, SetAside):
                places.show_set_aside(Aside(), event)
            elif isinstance(event, Printed):
                for line in event.text.removesuffix("\n").split("\n"):
                    Aside().command("output", line.expandtabs())
            elif not as_json and not isinstance(event, Result):
                progress(event)

        async def perform() -> int:
            async with places.start() as kernel:
                session = await kernel.session(
                    grant, level=level, resume=resume, on_ask=prompt, on_event=show, output=True
                )
                result = await session.call(tool, **arguments)
            if as_json:
                print_json(result)
            else:
                _show_result(result, places)
            return _status(result)

        return Interrupts().run(perform)


@app.command()
def pin(
    server: Annotated[str | None, typer.Argument(metavar="SERVER", help="Default: every server.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Accept what is shown, without asking.")] = False,
    policy: Policy = None,
    state: State = None,
) -> int:
    """Show how an MCP server differs from its pin, and accept it.

    It starts the server to see.

    Exit status: 0 all pinned, 1 a server failed, 2 bad usage or policy, 3 a change was not accepted.
    """
    places, screen = Places(policy, state), Screen(sys.stdout)
    reports = places.query(lambda kernel: kernel.pins(server), "for the MCP servers to start")
    if not reports:
        screen.say("The policy has no MCP servers.")
    accepted = [review(screen, places, report, yes=yes) for report in reports]
    if any(report.state == "failed" for report in reports):
        return 1
    return 0 if all(accepted) else HELD


def _show_result(result: Result, places: Places) -> None:
    """Progress has already said why a call was not allowed."""
    if result.held is not None:
        show_answers(Aside(), result.held, places)
    elif not result.error:
        print(prose(result.text).removesuffix("\n"))
        for image in result.images:
            Aside().entry("image", f"{image.media_type}, {len(image.data):,} bytes; --json gives its data")
    elif result.verdict == "allow":
        for line in result.text.removeprefix("Error: ").splitlines():
            complain(line)


def _status(result: Result) -> int:
    if result.held is not None:
        return HELD
    return 2 if result.rule in SLIPS else int(result.error)
