"""Screens pass, mask or drop text. One that fails drops everything that it was given.

Credentials are masked here. The person's own screens each run in a fresh worker with no handles, and
account-security messages are screened in the worker that produced them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from lockgate.capabilities.credentials import mask_credentials
from lockgate.capabilities.gating import Start
from lockgate.capabilities.relayed import Screen, Screened, Stage
from lockgate.capabilities.requests import MAX_ITEMS, Failed
from lockgate.workers.gate.context import Context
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
    return mask_credentials(text) if context.policy.document.screening.credentials else text


async def screen(context: Context, stage: Stage, tool: str | None, texts: Sequence[str]) -> Sifted:
    """A credential in arguments is not masked, which would send a changed call. The gate denies it."""
    policy = context.policy
    sifted = Sifted([text if stage == "arguments" else masked(context, text) for text in texts])
    for name in screens_for(policy, stage):
        live = [(at, text) for at, text in enumerate(sifted.texts) if text is not None]
        if not live:
            break
        report = await _run_screen(context, name, Screen(stage=stage, tool=tool, texts=tuple(text for _, text in live)))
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


async def _run_screen(context: Context, name: str, order: Screen) -> Screened | Failed:
    if len(order.texts) > MAX_ITEMS:
        return Failed(reason=f"at most {MAX_ITEMS:,} texts can be screened at once")
    return await context.kernel.start(Start(worker="screen", screen=name), order, Screened)
