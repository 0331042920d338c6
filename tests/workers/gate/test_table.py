"""The decision table, row by row and mode by mode. Row 3 is in test_rules.py, and row 4 in test_irreversible.py."""

import pytest

from lockgate.capabilities.labels import Levels
from lockgate.workers.gate.apply import Approved, Declined, Said

ANN, ME = "ann@example.com", "me@example.com"


def last_row(mode):
    return ("allow", "relaxed") if mode == "relaxed" else ("ask", "unvouched")


def test_a_call_outside_the_grant_is_denied_with_its_cause(gate, mode):
    ruling = gate(mode).ruling(outside="It is not granted.")
    assert (ruling.verdict, ruling.rule, ruling.reason) == ("deny", "grant", "It is not granted.")


def test_a_level_above_any_one_clearance_is_denied_and_its_source_named(gate, make, mode):
    ruling = gate(mode).read("confidential").ruling(make.file(), make.person(ANN, named=True))
    assert (ruling.verdict, ruling.rule) == ("deny", "clearance")
    assert "a source" in ruling.reason and ANN in ruling.reason


def test_what_the_call_itself_reads_counts_as_sent(gate, make, mode):
    assert gate(mode).call(make.person()) == ("allow", "clean")
    assert gate(mode).call(make.person(), reads=Levels().label("pay", "confidential")) == ("deny", "clearance")
    assert gate(mode).call(make.person(), reads=Levels().label("notes", "internal")) == last_row(mode)


def test_a_level_that_the_policy_does_not_name_is_cleared_nowhere(gate, make, mode):
    assert gate(mode).read("renamed").call(make.file()) == ("deny", "clearance")


def test_a_secret_is_denied_even_to_the_owner(gate, make, mode):
    assert gate(mode).call(make.file(), secret=True) == ("deny", "secret")


def test_a_read_that_no_route_is_cleared_for_is_denied(gate, mode):
    pay = Levels().label("pay", "confidential")
    assert gate(mode, ceiling="internal").call(yields=pay) == ("deny", "no-route")
    assert gate(mode).call(yields=pay) == ("allow", "read")


def test_a_read_is_allowed_whatever_was_read_before(gate, mode):
    assert gate(mode).read("confidential").call() == ("allow", "read")


def test_a_session_is_clean_only_until_it_reads_something_private_or_untrusted(gate, make, mode):
    assert gate(mode).read("public", trusted=True).call(make.person()) == ("allow", "clean")
    assert gate(mode).read("public").call(make.person()) == last_row(mode)
    assert gate(mode).read("internal", trusted=True).call(make.person()) == last_row(mode)


def test_a_fetch_is_free_until_something_private_is_read(gate, make, mode):
    free = last_row(mode) if mode == "conservative" else ("allow", "public-fetch")
    assert gate(mode).read("public").call(make.page(), make.service()) == free
    assert gate(mode).read("internal").call(make.page()) == last_row(mode)


def test_a_post_is_not_a_fetch(gate, make, mode):
    assert gate(mode).read("public").call(make.page(effect="send")) == last_row(mode)
    assert gate(mode).read("public").call(make.page(), make.person()) == last_row(mode)


def test_what_only_the_owner_gets_asks_only_in_conservative_mode(gate, make, mode):
    expected = ("ask" if mode == "conservative" else "allow", "owner-only")
    assert gate(mode).read().call(make.file()) == expected
    assert gate(mode).read().call(make.person(ME, owned=True), text="https://other.example/a") == expected


def test_a_vouched_destination_beside_a_write_does_not_skip_conservative_modes_prompt(gate, make, mode):
    expected = ("ask", "owner-only") if mode == "conservative" else ("allow", "vouched")
    assert gate(mode).read().call(make.file(), make.service(named=True)) == expected


def test_a_stranger_beside_the_owner_is_what_is_asked_about(gate, make):
    ruling = gate().read().ruling(make.person(ME, owned=True), make.person())
    assert (ruling.verdict, ruling.about) == ("ask", (make.person(),))


def test_a_write_that_the_policy_wants_confirmed_asks_even_in_a_clean_session(gate, make, mode):
    assert gate(mode).call(make.file(owned=False, confirm=True)) == ("ask", "working-folder")


def test_an_approval_covers_that_one_call_once(gate, make):
    session = gate().read()
    assert session.apply(Approved("call", shown=(make.person().name,))).call(make.person()) == ("allow", "approved")
    assert session.call(make.person()) == ("ask", "unvouched")
    assert session.apply(Approved("call", shown=(make.person().name,))).call(make.person(), digest="another") == (
        "ask",
        "unvouched",
    )
    assert session.call(make.person()) == ("ask", "unvouched")


def test_a_refused_call_is_not_asked_again_until_the_next_turn(gate, make):
    session = gate().read().apply(Declined("call"))
    assert session.call(make.person()) == ("deny", "refused")
    assert session.apply(Said("Try again")).call(make.person()) == ("ask", "unvouched")


@pytest.mark.parametrize("choice", ["session", "timed", "always"])
def test_a_standing_answer_covers_its_destination_alone(gate, make, mode, choice):
    session = gate(mode, standing=[make.answer(make.person(ANN), choice)]).read()
    assert session.call(make.person(ANN)) == ("allow", "standing")
    assert session.call(make.person(ANN), make.person()) == last_row(mode)


def test_a_standing_answer_lapses_with_a_new_topic_or_a_higher_level(gate, make, mode):
    ann = make.person(ANN, "confidential")
    assert gate(mode, standing=[make.answer(ann)]).read(topics=("mail", "hr")).call(ann) == last_row(mode)
    assert gate(mode, standing=[make.answer(ann)]).read("confidential").call(ann) == last_row(mode)
    assert gate(mode, standing=[make.answer(ann, topics=("*",))]).read(topics=("hr",)).call(ann)[1] == "standing"


def test_a_standing_answer_covers_neither_a_foreign_link_nor_an_irreversible_call(gate, make):
    session = gate(standing=[make.answer(make.person(ANN))]).read()
    assert session.call(make.person(ANN), text="https://other.example/a")[0] == "ask"
    assert session.call(make.person(ANN), irreversible=True) == ("ask", "irreversible")


def test_that_is_mine_makes_a_destination_the_owners(gate, make, mode):
    session = gate(mode, standing=[make.answer(make.person(ME), "mine", topics=("*",))]).read()
    assert session.call(make.person(ME)) == ("ask" if mode == "conservative" else "allow", "owner-only")
