"""Whole turns with a plan. A scripted model stands in for the planner, the agent and its errands."""

import json

import pytest

from lockgate.testing import Call, Turn
from tests.mail.fixtures import *  # noqa: F403
from tests.mail.fixtures import ANN, BOB, ids_in

TASK = "Go through my mail, then do as I said"


def does(tool, **arguments):
    return Turn(calls=[Call(tool, arguments)])


def newest(request):
    return ids_in(request.tool_results[0])[0]


def is_errand(request):
    return "Errand:" in request.text


@pytest.fixture
def turn(home, configure, open_session, model, site, tmp_path):
    """Runs one turn. `site` is the search service. `.model`, `.events` and `.session` are the latest turn's."""
    cards = (
        f"BEGIN:VCARD\nVERSION:3.0\nFN:{name}\nEMAIL:{to}\nEND:VCARD\n"
        for name, to in [("Bob Ray", BOB), ("Ann Lee", ANN)]
    )
    (tmp_path / "book.vcf").write_text("".join(cards))
    site.serve("/search", json.dumps({"results": []}))

    async def turn(steps, *script, task=TASK, top="", more="", plan="[plan]\n", attachment=None, **options):
        turn.model, turn.events = model(script, {} if steps is None else {task: steps}), []
        policy = f"""{top}
            judge.enabled = false
            search = {{ provider = "searxng", url = "{site.url}" }}
            contacts = {{ path = "{tmp_path}/book.vcf", roles.Lawyer = "helen@example.com" }}
        """
        policy = "\n".join([policy, plan, turn.model.route(clearance="confidential"), home.policy(), more])
        turn.session = await open_session(policy, on_event=turn.events.append, **options)
        outcome = await turn.session.run(task, attachment=attachment)
        assert outcome.answer is not None, outcome.reason
        return outcome

    turn.kernel = configure()
    return turn


def stops(outcome):
    return [(one.tool, one.verdict, one.rule) for one in outcome.stopped]
