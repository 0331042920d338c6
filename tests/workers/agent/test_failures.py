"""Retries, and the one line that each failure ends with."""

import pytest

from lockgate.capabilities.relayed import Answered
from lockgate.capabilities.requests import Failed
from lockgate.testing import Call, Fault, Turn
from lockgate.workers.agent.failures import Failure
from lockgate.workers.agent.oneshot import ask_once
from lockgate.workers.agent.progress import BACKOFF

DONE = Answered(answer="Done.")
READING = Turn("Reading it.", [Call("read_file", {"path": "a.md"})])


def test_passing_faults_are_retried_with_a_fresh_count_for_each_turn(start, api, waits):
    kernel, _ = start(api, [*map(Fault, (408, 409, 429)), READING, *map(Fault, (500, 503, 529)), "Done."])
    assert kernel.run() == DONE
    assert waits == [*BACKOFF[:3]] * 2
    assert sum("retrying" in notice for notice in kernel.notices) == 6


def test_retries_end(start, api):
    kernel, model = start(api, lambda request: Fault(429, "slow down"))
    assert kernel.run() == Failed(
        reason='model route "main" is rate limited (HTTP 429: slow down); gave up after 5 attempts'
    )
    assert len(model.requests) == 5


def test_retry_after_is_obeyed_up_to_a_cap(start, api, waits):
    asked = ["7", "Wed, 21 Oct 2015 07:28:00 GMT", "nan", "3600"]
    kernel, _ = start(api, [Fault(429, headers={"retry-after": wait}) for wait in asked])
    assert "asks for a wait of 3,600 s" in kernel.run().reason
    assert waits == [7, 0, BACKOFF[2]]


@pytest.mark.parametrize("kind", ["error", "cut"])
def test_a_broken_stream_runs_nothing_and_its_text_is_withdrawn(start, api, kind):
    kernel, model = start(api, [Fault(kind=kind, turn=READING), "Done."])
    assert kernel.run() == DONE
    assert kernel.calls == []
    assert "discarded" in kernel.notices[0]
    assert model.requests[0].body == model.requests[1].body


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Fault(401, "bad\nkey\x1b[2J"), "did not accept the key (HTTP 401: bad key [2J)"),
        (Fault(404), 'has no model "m"'),
        (Fault(400, "x" * 10_000), "refused the request"),
        (Fault(307, headers={"location": "/v1/messages"}), "redirect"),
        (Fault(429, "insufficient_quota"), "out of credit"),
    ],
)
def test_a_lasting_fault_is_one_line_that_names_the_route(start, api, fault, words):
    kernel, model = start(api, [fault])
    reason = kernel.run().reason
    assert words in reason
    assert reason.startswith('model route "main"')
    assert len(model.requests) == 1


def test_a_reply_of_the_wrong_shape_is_one_line(start, api):
    kernel, _ = start(api, [])
    kernel.canned = ["event: message_start\ndata: <html>\n\n"]
    assert f"does not follow the {api} API" in kernel.run().reason


@pytest.mark.parametrize("cause", ["unreachable", "rerouted"])
@pytest.mark.parametrize("kind", ["ask_model", "read"])
def test_the_route_is_chosen_again_after_a_passing_refusal(start, api, kind, cause):
    kernel, _ = start(api, lambda request: "Done.")
    kernel.refuse(kind, cause, "not now")
    assert kernel.run() == DONE
    assert len(kernel.of("choose_route")) == 2


def test_an_unreachable_route_is_named(start, api):
    kernel, _ = start(api, [])
    kernel.refuse("ask_model", "unreachable", "connection refused", times=99)
    assert kernel.run().reason.startswith('model route "main" is unreachable (connection refused)')


@pytest.mark.parametrize("cause", ["budget", "denied", "failed"])
@pytest.mark.parametrize("kind", ["choose_route", "ask_model", "read", "say", "call_tools"])
def test_a_lasting_refusal_ends_the_loop_with_its_reason(start, api, kind, cause):
    kernel, _ = start(api, [READING])
    kernel.refuse(kind, cause, "the kernel's reason")
    assert kernel.run() == Failed(reason="the kernel's reason")


def test_the_newer_name_for_the_output_limit_is_used_where_a_server_wants_it(start):
    wanted = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    kernel, model = start("openai", [Fault(400, wanted), READING, "Done."])
    assert kernel.run() == DONE
    assert [request.body.get("max_tokens") for request in model.requests] == [1_000, None, None]
    assert model.requests[2].body["max_completion_tokens"] == 1_000


def test_one_question_leaves_no_trace(start, api):
    kernel, model = start(api, ["Allow."])
    kernel.reroute(options={"thinking": {"type": "enabled", "budget_tokens": 500}, "tool_choice": "auto"})
    assert ask_once(kernel.channel, "Judge.", "May it?", 50) == "Allow."
    (request,) = model.requests
    limit = request.body.get("max_tokens") or request.body["max_output_tokens"]
    assert (request.text, request.tools, limit) == ("Judge.\nMay it?", [], 50)
    assert "tool_choice" not in request.body
    assert api != "anthropic" or "thinking" not in request.body
    assert not kernel.of("say") + kernel.of("put")


@pytest.mark.parametrize(
    "move",
    [Fault(529), Fault(kind="cut", turn=Turn("Allow, but only")), Turn("Allow", stop="max_tokens"), READING],
)
def test_one_question_raises_on_anything_but_a_normal_end(start, api, move):
    kernel, model = start(api, [move, "Allow."])
    with pytest.raises(Failure):
        ask_once(kernel.channel, "Judge.", "May it?", 50)
    assert len(model.requests) == 1
