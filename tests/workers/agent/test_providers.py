"""What each provider needs, through the real SDKs. Scripted models and canned streams stand in for the providers."""

import json

import pytest

from lockgate.capabilities.requests import Image
from lockgate.testing import Call, Fault, Turn

READ = Turn(calls=[Call("read_file", {"path": "a.md"})])
CALL = {"index": 0, "id": "call_1", "type": "function", "function": {"name": "read_file", "arguments": "{}"}}
PHOTO = Image(media_type="image/png", data=bytes(range(256)))


def chunks(*deltas):
    choices = [{"index": 0, "delta": delta} for delta in deltas] + [{"index": 0, "delta": {}, "finish_reason": "stop"}]
    return "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)


def sent_back(start, *deltas):
    kernel, model = start("openai", ["Done."])
    kernel.canned.append(chunks(*deltas))
    assert kernel.run().answer == "Done."
    return next(message for message in model.requests[0].body["messages"] if message["role"] == "assistant")


def test_geminis_signature_goes_back_on_its_call(start):
    signed = {"google": {"thought_signature": "c2lnbmVk"}}
    calls = sent_back(start, {"tool_calls": [CALL | {"extra_content": signed}, CALL | {"index": 1, "id": "b"}]})
    assert [call.get("extra_content") for call in calls["tool_calls"]] == [signed, None]


def test_deepseeks_reasoning_goes_back_even_when_empty_and_no_other_server_gets_the_field(start):
    assert sent_back(start, {"reasoning_content": ""}, {"tool_calls": [CALL]})["reasoning_content"] == ""
    assert "reasoning_content" not in sent_back(start, {"reasoning_content": None}, {"tool_calls": [CALL]})


def test_openrouters_details_go_back_whole_and_tied_to_their_call(start):
    text, long_id = {"type": "reasoning.text", "index": 0, "format": "f"}, "tool_read_file_" + "x" * 40
    pieces = [text | {"text": "Let me "}, text | {"text": "look.", "signature": None}, text | {"signature": "s"}]
    pieces.append({"type": "reasoning.encrypted", "index": 0, "data": "d", "id": long_id, "unknown": 1})
    deltas = [{"reasoning_details": [piece]} for piece in pieces]
    message = sent_back(start, *deltas, {"tool_calls": [CALL | {"id": long_id}]})
    assert message["reasoning_details"] == [
        text | {"text": "Let me look.", "signature": "s"},
        {"type": "reasoning.encrypted", "index": 0, "data": "d", "id": message["tool_calls"][0]["id"]},
    ]


@pytest.mark.parametrize("field", ["reasoning_content", "thought_signature"])
def test_a_server_that_wants_its_field_on_another_models_call_gets_it(start, field):
    def strict(request):
        return "Done." if field in json.dumps(request.body) else Fault(400, f"Function call is missing a {field}.")

    kernel, _ = start("openai", [READ, strict, strict])
    assert kernel.run().answer == "Done."


def test_reasoning_travels_encrypted_and_only_to_where_it_came_from(start):
    kernel, model = start("openai-responses", [Turn("Looking.", READ.calls, thinking="Hmm."), "Done.", "Again."])
    assert kernel.run().answer == "Done."
    _, reasoning, said, call, output = model.requests[1].body["input"]
    assert reasoning["encrypted_content"] and reasoning["summary"] == [{"type": "summary_text", "text": "Hmm."}]
    assert (said["phase"], output["call_id"]) == ("commentary", call["call_id"])
    kernel.reroute(name="other")
    kernel.run("More")
    assert "encrypted_content" not in json.dumps(model.requests[2].body["input"])
    assert [request.body["store"] for request in model.requests] == [False] * 3


def test_a_model_that_needs_the_responses_api_says_so(start):
    kernel, _ = start("openai", [Fault(400, "Function tools are not supported. Please use /v1/responses instead.")])
    assert 'needs api = "openai-responses"' in kernel.run().reason


def test_an_output_limit_that_the_model_refuses_is_lowered_to_its_own(start):
    refusal = Fault(400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]")
    kernel, model = start("openai", [refusal, READ, "Done."])
    kernel.reroute(max_tokens=16_000)
    assert kernel.run().answer == "Done."
    assert [request.body["max_tokens"] for request in model.requests] == [16_000, 8_192, 8_192]


@pytest.mark.parametrize(("unattended", "status", "ends"), [(True, 529, True), (False, 529, False), (True, 500, False)])
def test_an_unattended_run_waits_minutes_for_a_busy_server(start, waits, unattended, status, ends):
    kernel, _ = start("anthropic", [*[Fault(status, "Overloaded")] * 10, "Done."])
    assert (kernel.run(unattended=unattended).kind == "answered") == ends
    assert sum(waits) > 300 if ends else sum(waits) < 10


def test_images_reach_the_model_from_the_person_and_from_results(start, api):
    kernel, model = start(api, [Turn(calls=[*READ.calls] * 2), "Done."])
    kernel.images = (PHOTO,)
    assert kernel.run(images=(PHOTO,)).answer == "Done."
    assert [request.images for request in model.requests] == [[PHOTO.data], [PHOTO.data] * 3]
    assert model.requests[1].tool_results == ["text of a.md"] * 2


def test_a_model_that_takes_no_images_is_told_what_it_has_not_seen(start, api):
    kernel, model = start(api, [READ, Fault(500, "image input is not supported"), "I could not see it."])
    kernel.images = (PHOTO,)
    assert kernel.run().answer == "I could not see it."
    assert not model.requests[2].images and "cannot be shown to you: 1" in model.requests[2].tool_results[0]
    assert "goes on without the images" in kernel.notices[0]


def test_too_many_images_for_one_request_are_summarised(start):
    kernel, model = start("anthropic", [*[READ] * 5, "A summary.", "Done."])
    kernel.images = (PHOTO,) * 20
    kernel.reroute(context=10**6)
    assert kernel.run().answer == "Done."
    assert [len(request.images) for request in model.requests] == [0, 20, 40, 60, 80, 0, 0]


@pytest.mark.parametrize(
    ("words", "counts", "self_hosted", "noticed"),
    [
        (9_000, (1_100, 4_096), True, True),
        (9_000, (1_100, 2_050), True, True),
        (1_500, (3_000, 3_900), True, True),  # it fits only because the task was dropped
        (9_000, (1_100, 10_200), True, False),
        (1_500, (3_000, 4_600), True, False),
        (9_000, (1_100, 4_096), False, False),
    ],
)
def test_a_prompt_that_the_server_cut_stops_the_run_with_the_remedy(start, api, words, counts, self_hosted, noticed):
    kernel, _ = start(api, [Turn(calls=READ.calls, input_tokens=counts[0]), Turn("Hello!", input_tokens=counts[1])])
    kernel.reroute(context=32_000, self_hosted=self_hosted)
    kernel.tool = lambda call: "word " * words
    report = kernel.run()
    assert "OLLAMA_CONTEXT_LENGTH=32000" in report.reason if noticed else report.answer == "Hello!"
