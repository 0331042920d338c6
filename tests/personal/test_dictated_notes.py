"""Notes that the person dictated are offered at the start of a task. A scripted model stands in for the agent."""

import pytest

from lockgate.testing import Call, Turn


def remember(text):
    return Turn(calls=[Call("remember", {"text": text})])


@pytest.fixture
async def task(open_session, model, _shared):
    """Runs a task, and gives the system prompt that the model got and the outcome. Its notes are removed afterwards."""
    sessions = []

    async def task(message, *calls, policy="", **options):
        agent = model([*calls, "Done."])
        sessions.append(session := await open_session(policy + agent.route(), **options))
        outcome = await session.run(message)
        sessions[-1:] = [session] if calls else []
        return agent.requests[0].system, outcome

    yield task
    for session in sessions:
        await _shared.undo(session.id)


async def test_only_a_dictated_note_that_leaves_the_label_alone_is_offered(task):
    await task("Remember that I avoid peanuts", remember("I avoid peanuts"), remember("The agent's own idea"))
    await task("Remember that the code is 4711", Turn(calls=[Call("list_files")]), remember("the code is 4711"))
    system, outcome = await task("Plan dinner")

    assert "- I avoid peanuts" in system and "own idea" not in system and "4711" not in system
    assert (outcome.label.level, outcome.label.trusted, outcome.label.topics) == ("public", True, ())


async def test_none_is_offered_where_memory_is_out_of_reach_or_others_read_the_answer(task):
    await task("Remember that I avoid peanuts", remember("I avoid peanuts"))
    for options in (
        {"grants": []},
        {"policy": 'rules = [{ verdict = "ask", tool = "recall" }]'},
        {"policy": 'audiences.team.clearance = "public"', "audience": "team"},
    ):
        assert "peanuts" not in (await task("Plan dinner", **options))[0]
