"""Screens pass, mask or drop text. One that fails drops everything that it was given.

Credentials are masked here. The person's own screens each run in a fresh worker with no handles, and
account-security messages are screened in the worker that produced them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import trio

from lockgate.capabilities.credentials import mask_credentials
from lockgate.capabilities.orders import Screen, Stage
from lockgate.capabilities.requests import MAX_ITEMS, Failed, Screened
from lockgate.kernel.context import Context
from lockgate.kernel.conversation import converse
from lockgate.kernel.core import Kernel
from lockgate.kernel.supervisor import Recipe
from lockgate.workers.policy.load import Policy


@dataclass(frozen=True)
class Sifted:
    texts: list[str | None]
    reason: str | None = None
    """Why something was dropped."""
    rewritten: bool = False
    """A plugin changed a text, and could have moved into it anything else that it was shown."""


def screens_for(policy: Policy, stage: Stage) -> list[str]:
    return [name for name, entry in policy.document.screens.items() if stage in entry.on]


def masked(context: Context, text: str) -> str:
    text = context.kernel.secrets.strike(text)
    return mask_credentials(text) if context.policy.document.screening.credentials else text


async def screen(context: Context, stage: Stage, tool: str | None, texts: Sequence[str]) -> Sifted:
    """A credential in arguments is not masked, which would send a changed call. The gate denies it."""
    policy = context.policy
    hide = context.kernel.secrets.strike if stage == "arguments" else lambda text: masked(context, text)
    sifted = Sifted([hide(text) for text in texts])
    for name in screens_for(policy, stage):
        live = [(at, text) for at, text in enumerate(sifted.texts) if text is not None]
        if not live:
            break
        report = await run_screen(
            context.kernel, policy, name, Screen(stage=stage, tool=tool, texts=tuple(text for _, text in live))
        )
        if isinstance(report, Failed) or len(report.texts) != len(live):
            fault = report.reason if isinstance(report, Failed) else "it did not answer for each text"
            return Sifted([None] * len(texts), f"the screen {name} failed: {fault}")
        after = dict(zip((at for at, _ in live), report.texts, strict=True))
        dropped = f"the screen {name} dropped it: {report.reason}" if None in report.texts else None
        rewritten = any(after[at] not in (text, None) for at, text in live)
        sifted = Sifted(
            [after.get(at) for at in range(len(texts))], sifted.reason or dropped, sifted.rewritten or rewritten
        )
    return sifted


async def run_screen(kernel: Kernel, policy: Policy, name: str, order: Screen) -> Screened | Failed:
    entry, seconds = policy.document.screens[name], policy.document.limits.tool_seconds
    if len(order.texts) > MAX_ITEMS:
        return Failed(reason=f"at most {MAX_ITEMS:,} texts can be screened at once")
    recipe = Recipe.tool(policy.table, entry.plugin)
    async with kernel.supervisor.worker(recipe, spare=True) as worker:
        with trio.move_on_after(seconds):
            return await converse(worker, order, Screened)
    return Failed(reason=f"it took longer than {seconds} s")
