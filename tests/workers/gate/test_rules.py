"""The person's own rules: by tool, destination, topic, order and count."""

import pytest

from lockgate.workers.gate.apply import Approved, Rejoined, Said, Succeeded
from lockgate.workers.gate.values import Rule

DENIED = ("deny", "rule:mine")


def under(gate, verdict, mode="balanced", **conditions):
    return gate(mode, rules=[Rule("mine", verdict, **conditions)])


@pytest.mark.parametrize("verdict", ["allow", "ask", "deny"])
def test_a_rule_decides_in_every_mode(gate, make, mode, verdict):
    ruling = under(gate, verdict, mode, tools=("send_*",)).read().ruling(make.person())
    assert (ruling.verdict, ruling.rule, ruling.for_judge) == (verdict, "rule:mine", False)


def test_a_rule_names_whole_tools_and_an_empty_list_names_none(gate):
    assert under(gate, "deny", tools=("send",)).call(tool="send_mail") == ("allow", "read")
    assert under(gate, "deny", tools=()).call() == ("allow", "read")


def test_a_deny_rule_beats_an_earlier_allow_and_an_approval(gate):
    assert gate(rules=[Rule("first", "allow"), Rule("mine", "deny")]).apply(Approved("call")).call() == DENIED


def test_the_first_allow_or_ask_wins_and_an_ask_can_be_approved(gate):
    session = gate(rules=[Rule("first", "ask"), Rule("second", "allow")])
    assert session.call() == ("ask", "rule:first")
    assert session.apply(Approved("call")).call() == ("allow", "approved")


def test_an_allow_rule_comes_before_the_irreversible_row(gate):
    assert under(gate, "allow").call(irreversible=True) == ("allow", "rule:mine")


def test_one_destination_is_enough_to_deny_and_all_are_needed_to_allow(gate, make):
    ann, eve, ours = make.person("ann@ours.example"), make.person(), {"destinations": ("*@ours.example",)}
    assert under(gate, "deny", **ours).read().call(eve, ann) == DENIED
    assert under(gate, "allow", **ours).read().call(ann) == ("allow", "rule:mine")
    assert under(gate, "allow", **ours).read().call(ann, eve) == ("ask", "unvouched")


def test_a_pattern_for_hosts_matches_no_address_and_no_longer_host(gate, make):
    session = under(gate, "allow", destinations=("*.ours.example",)).read()
    assert session.call(make.page("https://wiki.ours.example:8443/a"))[0] == "allow"
    assert session.call(make.page("https://wiki.ours.example.other.example/a"))[0] == "ask"
    assert session.call(make.person("eve@x.ours.example"))[0] == "ask"


def test_a_folder_in_a_rule_covers_what_is_beneath_it(gate, make):
    session = under(gate, "deny", destinations=("/notes/hr",))
    assert session.call(make.file("/notes/hr/pay.md")) == DENIED
    assert session.call(make.file("/notes/hrm.md"))[0] == "allow"


def test_an_unknown_destination_may_be_any_that_is_denied_and_none_that_is_allowed(gate, make):
    assert under(gate, "deny", destinations=("example.com",)).call(make.unknown()) == DENIED
    assert under(gate, "allow", destinations=("example.com",)).read().call(make.unknown())[0] == "ask"


def test_one_topic_is_enough_to_deny_and_all_are_needed_to_allow(gate, make):
    denying, allowing = under(gate, "deny", topics=("hr",)).read(), under(gate, "allow", topics=("mail",)).read()
    assert denying.call()[0] == "allow"
    assert denying.read(topics=("hr",)).call() == DENIED
    assert allowing.call(make.person())[0] == "allow"
    assert allowing.read(topics=("hr",)).call(make.person())[0] == "ask"


def test_too_many_topics_to_list_count_as_every_topic(gate):
    many = tuple(f"topic{number}" for number in range(100))
    assert under(gate, "deny", topics=("hr",)).read(topics=many).call() == DENIED


def test_after_counts_a_call_from_when_it_is_let_through_and_across_turns(gate):
    session = under(gate, "deny", tools=("send_mail",), after=("fetch",))
    assert session.call(tool="fetch", outside="Not granted.")[0] == "deny"
    assert session.call()[0] == "allow"
    session.call(tool="fetch")
    assert session.apply(Said("Next")).call() == DENIED


def test_unless_after_waits_for_a_success(gate):
    session = under(gate, "deny", tools=("deploy",), unless_after=("test",))
    session.call(tool="test")
    assert session.call(tool="deploy") == DENIED
    assert session.apply(Succeeded("test")).call(tool="deploy")[0] == "allow"


def test_more_than_stops_the_next_call_and_not_the_one_under_way(gate):
    session = under(gate, "deny", tools=("send_*",), more_than=2)
    assert [session.call(tool=tool)[0] for tool in ("send_a", "fetch", "send_b")] == ["allow"] * 3
    assert session.call(tool="send_a") == DENIED
    assert session.call(tool="send_b", under_way=True)[0] == "allow"


def test_more_than_counts_only_the_calls_that_the_rule_matches(gate, make):
    session = under(gate, "deny", destinations=("eve@*",), more_than=1)
    people = [make.person("ann@example.com"), make.person(), make.person("ann@example.com"), make.person()]
    assert [session.call(person)[0] for person in people] == ["allow", "allow", "allow", "deny"]


def test_a_childs_calls_count_against_its_parent(gate):
    parent, child = under(gate, "deny", more_than=1), under(gate, "deny", more_than=1)
    child.call()
    assert parent.apply(Rejoined(child.state.history)).call() == DENIED


def test_the_reason_is_the_persons_own_or_else_states_the_rule(gate):
    assert "Not on Fridays." in under(gate, "deny", reason="Not on Fridays.").ruling().reason
    assert "until test has succeeded" in under(gate, "deny", unless_after=("test",)).ruling().reason
