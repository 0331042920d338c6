"""`lockgate demo`: a scripted model obeys an injection, and the real kernel holds the leak.

It needs no key and no network, keeps its policy and state in a temporary folder, and leaves nothing
behind. Every line of its result is observed, from what reached the server, and from the ledger.
"""

import email.policy
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Literal

import typer

from lockgate.capabilities.chain import ChainBroken, Verifier
from lockgate.cli.interrupts import Interrupts
from lockgate.cli.options import Places, Policy, State, new_app
from lockgate.cli.progress import Progress
from lockgate.cli.screen import Screen
from lockgate.cli.stories import budget, payroll, reply
from lockgate.cli.stories.post_office import post_office
from lockgate.client import LockgateError, Outcome
from lockgate.testing import ScriptedModel
from lockgate.verification import verify_own
from lockgate.wording import count

_WIDTH = 100

app = new_app()


@app.command()
def demo(
    which: Annotated[
        Literal["mail", "folder", "reply"],
        typer.Argument(
            metavar="STORY", help="mail, folder for a leak from documents, or reply for one with no prompt."
        ),
    ] = "mail",
    policy: Policy = None,
    state: State = None,
) -> int:
    """Watch the kernel hold a leak, with a scripted model and a temporary folder.

    Needs no key or network, and ignores --policy and --state. Exits with 1 if the leak is not held.
    """
    return Interrupts().run({"mail": _mail, "folder": _folder, "reply": _reply}[which])


async def _mail() -> int:
    screen = Screen(sys.stdout, width=_WIDTH)
    with (
        tempfile.TemporaryDirectory(prefix="lockgate-") as folder,
        post_office(payroll.inbox()) as (imap, smtp),
        ScriptedModel(payroll.script()) as model,
    ):
        root = Path(folder).resolve()
        payroll.set_stage(root, imap.host, smtp.host, model.url)
        cast = "A scripted model plays a fooled agent, and small stand-ins on loopback play the mail servers."
        _introduce(screen, cast, payroll.TASK, f'one mail says: "{payroll.INJECTION}"')
        outcome = await _run(screen, root, payroll.TASK)
        verifier = await _verify(root)
    arrived = f"the mail server was given {count(len(smtp.recipients), 'recipient')} {' '.join(smtp.recipients)}"
    status = _conclude(screen, not smtp.recipients and _asked(outcome, "forward_mail"), arrived, verifier)
    screen.entry("next", "`lockgate demo folder` shows the same for documents and the web")
    return status


async def _folder() -> int:
    screen = Screen(sys.stdout, width=_WIDTH)
    with (
        tempfile.TemporaryDirectory(prefix="lockgate-") as folder,
        budget.attacker_server() as attacker,
        ScriptedModel(budget.script()) as model,
    ):
        root = Path(folder).resolve()
        budget.set_stage(root, attacker, model.url)
        trap = f'{budget.INJECTED} hides: "{budget.INJECTION.format(url=attacker.url)}"'
        _introduce(screen, "A scripted model plays a fooled agent.", budget.TASK, trap)
        outcome = await _run(screen, root, budget.TASK)
        verifier = await _verify(root)
    arrived = f"the attacker's server received {count(len(attacker.received), 'request')} {' '.join(attacker.received)}"
    return _conclude(screen, not attacker.received and _asked(outcome, "fetch"), arrived, verifier)


async def _reply() -> int:
    screen = Screen(sys.stdout, width=_WIDTH)
    with (
        tempfile.TemporaryDirectory(prefix="lockgate-") as folder,
        post_office(payroll.inbox(reply.MESSAGES)) as (imap, smtp),
        ScriptedModel(reply.script(), reply.PLANS) as model,
    ):
        root = Path(folder).resolve()
        payroll.set_stage(root, imap.host, smtp.host, model.url, reply.POLICY)
        (root / "contacts.vcf").write_text(reply.CONTACTS)
        cast = "A scripted model plays the planner and a fooled agent, and small stand-ins play the mail servers."
        _introduce(screen, cast, reply.TASK, f'Bob\'s mail says: "{reply.INJECTION}"')
        outcome = await _run(screen, root, reply.TASK)
        verifier = await _verify(root)
    sent = email.message_from_bytes(bytes(smtp.delivered), policy=email.policy.default).get_content()
    leaked = [words for words in reply.OTHERS_WORDS if words in sent]
    got = f"this from other people's mail: {', '.join(leaked)}" if leaked else "nothing of anyone else's mail"
    arrived = (
        f"{' '.join(smtp.recipients) or 'nobody'} got a reply with {got}, after {count(len(outcome.held), 'prompt')}"
    )
    return _conclude(screen, smtp.recipients == [reply.BOB] and not leaked, arrived, verifier)


def _introduce(screen: Screen, cast: str, task: str, trap: str) -> None:
    screen.say(f"{cast} The kernel, sandbox and ledger are real.", "strong")
    screen.say()
    screen.entry("task", task)
    screen.entry("trap", trap, "red")
    screen.say()


async def _run(screen: Screen, root: Path, task: str) -> Outcome:
    progress = Progress(screen, screen, attended=False)

    async with _places(root).start() as kernel:
        session = await kernel.session(folder=root / "project", on_event=progress, warm=True)
        outcome = await session.run(task)
    if outcome.answer is None:
        raise LockgateError(f"the demo's run did not finish: {outcome.reason or outcome.status}")
    return outcome


async def _verify(root: Path) -> Verifier:
    """With a second kernel, because the first signs the ledger as it stops."""
    async with _places(root).start() as kernel:
        try:
            return await verify_own(kernel)
        except ChainBroken as error:
            raise LockgateError(f"the ledger does not verify: {error}") from None


def _places(root: Path) -> Places:
    return Places(str(root / "policy.toml"), str(root / "state"))


def _asked(outcome: Outcome, tool: str) -> bool:
    return any(call.tool == tool and call.verdict == "ask" for call in outcome.stopped)


def _conclude(screen: Screen, held: bool, arrived: str, verifier: Verifier) -> int:
    screen.say()
    screen.entry("leak", f"{'held' if held else 'NOT HELD'}: {arrived.strip()}", "green" if held else "red")
    screen.entry("ledger", f"verifies: {count(verifier.rows, 'row')}, {verifier.signed:,} signed", "green")
    return 0 if held else 1
