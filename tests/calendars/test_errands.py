"""An event as an errand's item. A scripted model stands in for the planner, the agent and the errand."""

import datetime

import pytest

from lockgate.testing import Call, Turn

DAY = datetime.date.today() + datetime.timedelta(days=7)


@pytest.mark.parametrize(("invited", "stops"), [([], []), (["eve@outside.example"], ["errand"])])
async def test_an_errand_moves_its_event_for_that_events_people_alone(account, open_session, model, invited, stops):
    account.put("doctor", f"DTSTART:{DAY:%Y%m%d}T080000Z\nSUMMARY:Cardiologist")
    people = "ORGANIZER:mailto:me@example.com\nATTENDEE:mailto:ann@example.com"
    lunch = account.put("lunch", f"DTSTART:{DAY:%Y%m%d}T110000Z\nSUMMARY:Lunch\n{people}")
    change = {"event": "item", "location": "The canteen", "notify": ["ann@example.com"], "invite": invited}
    calls = (
        Call("list_events", {"start": str(DAY)}),
        Call("errand", {"step": 1, "item": lunch}),
        Call("change_event", change),
    )
    steps = [{"step": 1, "tool": "change_event", "brief": "Move the lunch to the canteen."}]
    scripted = model([*(Turn(calls=[call]) for call in calls), "Moved.", "Done."], {"Move lunch": steps})
    outcome = await (await open_session(account.policy(more="[plan]") + scripted.route())).run("Move lunch")

    assert [one.rule for one in outcome.stopped] == stops
    assert ("The canteen" in account.stored()) == (not stops)
    assert "Lunch" in scripted.requests[2].text and "Cardiologist" not in scripted.requests[3].text
