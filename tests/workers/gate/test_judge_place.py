"""When the judge may be asked, and that its approval lifts nothing but the last row."""

import pytest

from lockgate.workers.gate.apply import Approved, Declined, Said
from lockgate.workers.gate.values import MOST_FOR_JUDGE, Rule

ANN = "ann@example.com"
AGREED = Approved("call", "judge", ("eve@example.com", ANN, "https://example.com/a", "anywhere"))


def test_the_judge_is_asked_in_balanced_mode_only(gate, make, mode):
    assert gate(mode).read().ruling(make.person()).for_judge == (mode == "balanced")


def test_its_approval_allows_that_call_once(gate, make):
    session = gate().read()
    assert session.apply(AGREED).call(make.person()) == ("allow", "judge")
    assert session.call(make.person()) == ("ask", "unvouched")
    assert session.apply(AGREED).call(make.person(), digest="another") == ("ask", "unvouched")


@pytest.mark.parametrize("by", ["person", "judge"])
def test_a_refusal_closes_it_for_the_turn_whatever_is_tried_next(gate, make, by):
    session = gate().read().apply(Declined("earlier", by))
    assert not session.ruling(make.page(), tool="fetch").for_judge
    assert session.apply(AGREED).call(make.page(), tool="fetch") == ("ask", "unvouched")
    assert session.apply(Said("Next")).ruling(make.page(), tool="fetch").for_judge


def test_its_refusal_leaves_the_call_to_the_person(gate, make):
    session = gate().read().apply(Declined("call", "judge"))
    assert session.call(make.person()) == ("ask", "unvouched")
    assert session.apply(Approved("call", shown=(make.person().name,))).call(make.person()) == ("allow", "approved")


@pytest.mark.parametrize(
    ("terms", "fields"),
    [
        ({}, {"outside": "Not granted."}),
        ({}, {"secret": True}),
        ({"rules": [Rule("mine", "ask")]}, {}),
        ({}, {"irreversible": True}),
        ({"said": f"Pay {ANN}"}, {"irreversible": True, "tool": "pay", "values": (("to", ANN),)}),
        ({}, {"text": "https://other.example/a"}),
        ({"said": ""}, {}),
        ({"mode": "conservative"}, {}),
    ],
)
def test_it_is_not_asked_and_lifts_nothing_elsewhere(gate, make, terms, fields):
    session = gate(**terms).read(authors=(ANN,))
    before = session.ruling(make.person(ANN), **fields)
    assert before.verdict != "allow" and not before.for_judge
    assert session.apply(AGREED).ruling(make.person(ANN), **fields) == before


def test_it_cannot_answer_for_an_unknown_destination(gate, make):
    ruling = gate().read().apply(AGREED).ruling(make.person(), make.unknown())
    assert (ruling.verdict, ruling.for_judge) == ("ask", False)


def test_it_is_not_asked_about_more_destinations_than_it_is_shown(gate, make):
    people = [make.person(f"p{number}@example.com") for number in range(MOST_FOR_JUDGE + 1)]
    assert gate().read().ruling(*people[:-1]).for_judge
    assert not gate().read().ruling(*people).for_judge


def test_its_approval_covers_no_destination_that_it_was_not_shown(gate, make):
    assert gate().read().apply(AGREED).call(make.person(), make.person("new@example.com")) == ("ask", "unvouched")


def test_its_approval_does_not_lift_a_rule_that_applies_once_the_call_is_under_way(gate, make):
    rules, use = [Rule("hr", "ask", topics=("hr",))], {"under_way": True, "judged": True}
    assert gate(rules=rules).read().call(make.person(), **use) == ("allow", "judge")
    assert gate(rules=rules).read(topics=("hr",)).call(make.person(), **use) == ("ask", "rule:hr")
