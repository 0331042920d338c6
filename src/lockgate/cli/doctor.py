"""`lockgate doctor`: what holds on this host, as tested from inside a worker."""

import itertools
import sys

from lockgate.capabilities.events import Finding
from lockgate.cli.options import Json, Places, Policy, State, new_app, print_json
from lockgate.cli.screen import Screen, Tone
from lockgate.client import Kernel
from lockgate.client.doctor import unconfined
from lockgate.sandbox import Unconfinable, check_host
from lockgate.serve.channel import checking
from lockgate.wording import count

_TONES: dict[str, Tone] = {"ok": "green", "note": "yellow", "fail": "red"}

app = new_app()


@app.command()
def doctor(as_json: Json = False, policy: Policy = None, state: State = None) -> int:
    """Test the confinement from inside a worker, and check what the policy names.

    Exits with 1 if a check fails.
    """
    places = Places(policy, state)
    try:
        # No kernel can start on such a host, since even its policy is compiled in a confined worker.
        check_host()
    except Unconfinable as error:
        findings = [unconfined(str(error))]
    else:
        findings = places.query(_check, "for the checks")
    failed = sum(finding.grade == "fail" for finding in findings)
    if as_json:
        print_json(*findings)
    else:
        _show(Screen(sys.stdout), findings, failed)
    return int(failed > 0)


async def _check(kernel: Kernel) -> list[Finding]:
    return [*await kernel.doctor(), *await checking.findings(kernel)]


def _show(screen: Screen, findings: list[Finding], failed: int) -> None:
    for area, group in itertools.groupby(findings, lambda finding: finding.area):
        screen.say(area, "strong")
        for finding in group:
            screen.entry(finding.grade, f"{finding.name}: {finding.detail}", _TONES[finding.grade])
        screen.say()
    screen.say(f"{count(failed, 'check')} failed." if failed else "No check failed.", "red" if failed else "green")
