"""A request whose older messages were encoded at earlier turns is the one that encoding all of them would give."""

import json
from unittest import mock

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockgate.capabilities.replies import Route
from lockgate.workers.agent import apis, history_json
from lockgate.workers.agent.entries import Call, Note, Outcomes, Result, Task, Text, Thinking, Turn
from lockgate.workers.agent.exchange import Prompt, unheard

TEXTS = st.sampled_from(["", " ", 'é"]}', "words"])
BLOCKS = st.one_of(
    st.builds(Text, text=TEXTS, phase=st.none()),
    st.just(Thinking(text="hm", signature="signed")),
    st.just(Call(id="a", tool="read_file", arguments='{"path": "a"}')),
)
RESULTS = st.lists(st.just(Result(call="a", text="found", error=False)), max_size=2).map(tuple)
ASKING = st.one_of(st.builds(Outcomes, results=RESULTS), st.just(Task(text="task")), st.just(Note(text="note")))
TURNS = st.builds(Turn, blocks=st.lists(BLOCKS, max_size=2).map(tuple), origin=st.just(""), tokens=st.none())
STEPS = st.tuples(
    st.lists(TURNS, min_size=1, max_size=2),
    st.lists(ASKING, max_size=2),
    st.sampled_from(["add"] * 10 + ["restart", "another system prompt"]),
)


def connected(route):
    sent = []

    def answer(request):
        sent.append(json.loads(request.read()))
        return httpx2.Response(200, text=apis._sample_stream(route.api))

    api = apis._connect(route, httpx2.MockTransport(answer))
    return lambda prompt: api.ask(prompt, unheard) and sent.pop()


@pytest.mark.parametrize("api", ["anthropic", "openai", "openai-responses"])
@settings(max_examples=10)
@given(steps=st.lists(STEPS, min_size=12, max_size=16))
def test_the_body_is_as_if_all_of_the_history_were_encoded_afresh(api, steps):
    route = Route(name="a", api=api, model="a", max_tokens=100, context=100_000, options={})
    usual, afresh, entries, system = connected(route), connected(route), (Task(text="first"),), "system"
    for turns, asking, step in steps:
        origin = Prompt(system, (), 100).origin(route)
        entries += (*(turn.model_copy(update={"origin": origin}) for turn in turns), *asking)
        entries = (Task(text="again"), *entries[2:]) if step == "restart" else entries
        system += "!" * (step == "another system prompt")
        prompt = Prompt(system, entries, 100, cache=True)
        with mock.patch.object(history_json, "_start_of_recent", lambda _: 0):
            whole = afresh(prompt)
        assert usual(prompt) == whole


def test_a_turn_renders_no_more_entries_late_in_a_run_than_early():
    history, entries, rendered = history_json.HistoryJson(), (Task(text="task"),), []
    for _ in range(50):
        entries += (Turn(blocks=(Text(text="Yes."),), origin=""), Note(text="Go on."))
        rendered.append([])
        older, recent = history.split(entries, "", lambda some: rendered[-1].extend(some) or [one.kind for one in some])
    assert len(rendered[-1]) == len(rendered[9]) and len(older) + len(recent) == len(entries)
