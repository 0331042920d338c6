"""Resuming from the transcript, and carrying on when the context fills."""

import json

import pytest

from lockgate.capabilities.relayed import Answered
from lockgate.testing import Call, Fault, Turn

DONE = Answered(answer="Done.")
READ = Call("read_file", {"path": "a.md"})
VERSION_1 = [
    b'{"version":1,"entry":{"kind":"summary","text":"Earlier.","task":{"kind":"task","text":"Old task"}}}',
    b'{"version":1,"entry":{"kind":"task","text":"Read a.md","attachment":"Attached."}}',
    b'{"version":1,"entry":{"kind":"turn","origin":"0","tokens":9,"blocks":['
    b'{"kind":"thinking","text":"t","signature":"s"},{"kind":"redacted_thinking","data":"d"},'
    b'{"kind":"reasoning","field":"reasoning","text":"r"},{"kind":"text","text":"Reading."},'
    b'{"kind":"call","id":"a","tool":"read_file","arguments":"{}"}]}}',
    b'{"version":1,"entry":{"kind":"outcomes","results":[{"call":"a","text":"Found.","error":false}]}}',
    b'{"version":1,"entry":{"kind":"note","text":"Noted."}}',
]


def summarising(request):
    return "Summarise this record" in request.text


def test_the_first_version_of_the_format_stays_readable(start, api):
    kernel, model = start(api, ["Done."])
    kernel.lines = VERSION_1
    assert kernel.run("") == DONE
    for words in ("Earlier.", "Old task", "Attached.", "Reading.", "Found.", "Noted."):
        assert words in model.requests[0].text


@pytest.mark.parametrize("line", [b"{", VERSION_1[-1].replace(b":1,", b":2,")])
def test_an_unreadable_transcript_is_refused(start, line):
    kernel, _ = start("openai", [])
    kernel.lines = [line]
    assert "damaged or from a newer" in kernel.run().reason


def test_a_run_killed_after_any_entry_resumes_without_running_a_call_again(start, api):
    calls = [Call("read_file", {"path": "a\nb\u2028"})] * 65
    kernel, _ = start(api, [Turn("Reading.\n", calls), "Done."])
    kernel.run()
    assert not any(b"\n" in line for line in kernel.lines)
    unknown = []
    for kept in range(1, len(kernel.lines) + 1):
        resumed, model = start(api, ["Done."])
        resumed.lines = kernel.lines[:kept]
        assert resumed.run("") == DONE
        assert resumed.calls == []
        body = model.requests[0].body
        assert (body.get("messages") or body["input"])[-1].get("role") != "assistant"
        unknown.append(sum("is unknown" in result for result in model.requests[0].tool_results))
    assert unknown == [0, 65, 1, 0, 0]


def test_a_turn_is_stored_before_its_calls_run(start, api):
    kernel, model = start(api, [Turn(calls=[READ]), "Done."])
    kernel.refuse("call_tools", "budget", "out of time")
    kernel.run()
    assert kernel.run("And now?") == DONE
    assert "is unknown" in model.requests[1].tool_results[0]
    assert len(kernel.calls) == 1


@pytest.mark.parametrize(("briefing", "kept"), [("It is Monday.", True), ("It is Tuesday.", False)])
def test_thinking_survives_a_resume_only_under_the_same_system_prompt(start, briefing, kept):
    kernel, model = start("anthropic", [Turn("Hello.", thinking="I wonder."), "Done."])
    kernel.run()
    kernel.run("Again", briefing=briefing)
    assert ("I wonder." in json.dumps(model.requests[1].body)) == kept


def test_there_is_nothing_to_carry_on_with_in_a_new_session(start):
    kernel, _ = start("openai", [])
    assert "no task" in kernel.run(" ").reason


def test_a_nearly_full_context_is_summarised_and_the_current_task_kept(start, api):
    kernel, model = start(api, ["Hello.", Turn(calls=[READ], input_tokens=99_000), "The gist.", "Done.", "Yes."])
    kernel.run("Old task")
    assert kernel.run("New task", attachment="Attached.") == DONE
    asked, after = model.requests[2:]
    assert summarising(asked)
    assert "text of a.md" in asked.text
    assert (asked.tools, after.tool_results) == ([], [])
    assert all(words in after.text for words in ("The gist.", "New task", "Attached."))
    assert "Old task" not in after.text
    assert "The gist." not in kernel.said
    kernel.run("Still there?")
    assert "The gist." in model.requests[4].text
    assert "Old task" not in model.requests[4].text


@pytest.mark.parametrize("believed", [4_000, 100_000, 1_000_000])
@pytest.mark.parametrize("source", ["result", "attachment"])
def test_one_huge_piece_is_survived_even_if_the_context_is_overstated(start, api, believed, source):
    huge = "first " + "é" * 400_000 + " last"

    def small_model(request):
        if len(request.text.encode()) > 16_000:
            return Fault(400, "the request exceeds the available context size")
        if summarising(request):
            assert all(words in request.text for words in ("Read a.md", "first é", "é last", "left out"))
            return "The gist."
        return "Done." if "The gist." in request.text else Turn(calls=[READ])

    kernel, model = start(api, small_model)
    kernel.reroute(context=believed)
    kernel.tool = lambda call: huge
    assert kernel.run(attachment=huge if source == "attachment" else None) == DONE
    assert "Read a.md" in model.requests[-1].text
    assert any("fitted in" in notice for notice in kernel.notices)


def test_a_reply_that_outgrows_the_context_is_summarised(start):
    full = Turn("So", stop="model_context_window_exceeded")
    kernel, model = start("anthropic", [Turn(calls=[READ]), full, "The gist.", "Done."])
    assert kernel.run() == DONE
    assert summarising(model.requests[2])


def test_summarising_ends_when_it_cannot_help(start, api):
    too_long = Fault(400, "prompt is too long: 300000 tokens > 200000 maximum")
    kernel, model = start(api, [Turn(calls=[READ]), too_long, "The gist.", too_long])
    assert 'do not fit the context of model route "main"' in kernel.run().reason
    assert len(model.requests) == 4
