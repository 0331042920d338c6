"""`lockgate phone`: pairs a chat account with the policy's channel."""

import sys
from typing import Annotated

import typer

from lockgate.capabilities.events import Finding
from lockgate.cli.options import Places, Policy, State, new_app
from lockgate.cli.screen import Screen
from lockgate.client import Kernel
from lockgate.serve.channel import checking, pairing
from lockgate.serve.channel.state import StateFile
from lockgate.serve.presence import folder_in, is_serving

app = new_app()


@app.callback(invoke_without_command=True)
def phone(context: typer.Context, policy: Policy = None, state: State = None) -> int:
    """Say whether a phone is paired with the policy's [channel]."""
    if context.invoked_subcommand is not None:
        context.default_map = {context.invoked_subcommand: context.params}
        return 0

    async def check(kernel: Kernel) -> list[Finding]:
        await pairing.link_of(kernel)
        return await checking.findings(kernel)

    findings = Places(policy, state).query(check, "for the channel's server")
    for finding in findings:
        Screen(sys.stdout).entry(finding.grade, f"{finding.name}: {finding.detail}")
    return int(any(finding.grade == "fail" for finding in findings))


@app.command()
def pair(
    account: Annotated[str | None, typer.Argument(metavar="[ACCOUNT]", help="For Matrix: @you:example.org.")] = None,
    policy: Policy = None,
    state: State = None,
) -> None:
    """Show a one-time code to send to the bot. Whoever was paired before is unpaired."""
    places = Places(policy, state)

    async def make_offer(kernel: Kernel) -> tuple[pairing.Offer, bool]:
        return await pairing.offer(kernel, account), is_serving(folder_in(kernel.state))

    offer, serving = places.query(make_offer, "for the channel's server")
    screen = Screen(sys.stdout)
    if offer.invited is None:
        screen.say(f"Send this code to {offer.bot.name}, in a direct chat:")
    else:
        screen.say(f"{offer.bot.name} has invited {offer.invited} to the room Lockgate. Join it, and send this code:")
    screen.say(f"    {offer.code[:4]} {offer.code[4:]}", "strong")
    screen.say(f"It works once, within {pairing.MINUTES} minutes.")
    if not serving:
        screen.say(f"Nothing is listening for it yet. Run: {places.command('serve')}", "yellow")


@app.command()
def unpair(policy: Policy = None, state: State = None) -> None:
    """Stop hearing the paired account. Its waiting tasks, prompts and unsent messages are dropped."""

    async def remove(kernel: Kernel) -> bool:
        return StateFile(kernel.state).remove()

    print("Unpaired." if Places(policy, state).query(remove) else "No phone was paired.")
