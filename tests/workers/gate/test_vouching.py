"""Row 8: readers, named destinations, what the person typed, and links."""

import pytest

from lockgate.capabilities.labels import MAX_AUTHORS
from lockgate.workers.gate.apply import Said, TurnEnded

ANN, BOB = "ann@example.com", "bob@example.com"
LINK = "https://docs.example/plan"
VOUCHED, UNVOUCHED = ("allow", "vouched"), ("ask", "unvouched")


def test_a_reply_passes_in_a_session_that_has_read_only_that_thread(gate, make, mode):
    assert gate(mode).read(readers=(ANN, BOB), authors=(BOB,)).call(make.person(BOB), make.person(ANN)) == VOUCHED


@pytest.mark.parametrize("mode", ["conservative", "balanced"])
def test_a_reader_of_only_some_of_it_is_not_vouched(gate, make, mode):
    session = gate(mode).read(readers=(ANN, BOB)).read(readers=(ANN,)).read("public")
    assert session.call(make.person(ANN)) == VOUCHED
    assert session.call(make.person(ANN), make.person(BOB)) == UNVOUCHED


def test_conservative_mode_wants_people_to_be_readers_of_what_is_private(gate, make):
    session = gate("conservative", f"Send {ANN} my free slots").read("public")
    assert session.call(make.person(ANN)) == VOUCHED
    assert session.read().call(make.person(ANN)) == UNVOUCHED
    assert session.call(make.person(BOB, named=True)) == UNVOUCHED
    assert session.call(make.service(named=True)) == VOUCHED


def test_a_recipient_trusted_with_some_topics_is_not_trusted_with_others(gate, make):
    ann, session = make.person(ANN, named=True, topics=("calendar",)), gate().read(topics=("calendar",))
    assert session.call(ann) == VOUCHED
    ruling = session.read(topics=("hr",)).ruling(ann)
    assert ruling.verdict == "ask" and "not with hr" in ruling.reason


@pytest.mark.parametrize("said", ["Send {} my slots", "Mail '{}'.", "To Ann <{}>, please", "mailto:{}", "Tell {}!"])
def test_a_typed_address_is_vouched(gate, make, said):
    assert gate(said=said.format("Ann@Example.com")).read().call(make.person(ANN)) == VOUCHED


@pytest.mark.parametrize(
    "typed", ["joann@example.com", "jo.ann@example.com", "ann@example.com.au", "ann@example.community", "example.com"]
)
def test_part_of_a_typed_address_is_not(gate, make, typed):
    assert gate(said=f"Send {typed} my slots").read().call(make.person(ANN)) == UNVOUCHED


@pytest.mark.parametrize("end", [TurnEnded(), Said("And now my mail")])
def test_typing_vouches_for_one_turn(gate, make, end):
    assert gate(said=f"Send {ANN} my slots").read().apply(end).call(make.person(ANN)) == UNVOUCHED


@pytest.mark.parametrize("said", [Said(f"What did {BOB} send me today?"), Said("What did Bob send me?", ((BOB,),))])
def test_the_friend_who_was_asked_about_cannot_fetch_himself_the_inbox(gate, make, said):
    session = gate().apply(said).read(readers=(ANN,), authors=(ANN,)).read(readers=(BOB,), authors=(BOB,))
    ruling = session.ruling(make.person(BOB))
    assert ruling.verdict == "ask" and "wrote some of what it read" in ruling.reason


def test_past_the_limit_of_authors_everyone_counts_as_one(gate, make):
    authors = tuple(f"{number}@example.com" for number in range(MAX_AUTHORS + 1))
    assert gate(said=f"Send {ANN} my slots").read(authors=authors).call(make.person(ANN)) == UNVOUCHED


def test_a_named_contact_is_vouched_at_each_address_for_one_turn(gate, make):
    session = gate().apply(Said("Send Ann my slots", ((ANN, "ann@work.example"),))).read()
    assert session.call(make.person(ANN), make.person("ann@work.example")) == VOUCHED
    assert session.call(make.person(BOB)) == UNVOUCHED
    assert session.apply(TurnEnded()).call(make.person(ANN)) == UNVOUCHED


@pytest.mark.parametrize("text", ["Tell Ann and Bob", f"Tell Ann and Bob ({BOB})"])
def test_a_contact_who_wrote_from_one_address_is_vouched_at_none(gate, make, text):
    session = gate().apply(Said(text, ((ANN,), (BOB, "bob@work.example")))).read(authors=("bob@work.example",))
    assert session.call(make.person(BOB)) == UNVOUCHED
    assert session.call(make.person(ANN)) == VOUCHED


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (LINK, VOUCHED),
        (LINK + "?q=private", UNVOUCHED),
        (LINK + "/private", UNVOUCHED),
        (LINK + "!?!", UNVOUCHED),
        ("https://docs.example/", UNVOUCHED),
        ("https://docs.example/PLAN", UNVOUCHED),
        ("https://private.docs.example/plan", UNVOUCHED),
    ],
)
def test_a_typed_url_vouches_for_that_url_and_not_its_host(gate, make, url, expected):
    assert gate(said=f"Compare my notes with {LINK}.").read().call(make.page(url)) == expected


def test_a_typed_page_may_be_fetched_again_but_cannot_have_data_posted_to_itself(gate, make):
    session = gate(said=f"Look at {LINK}").read()
    assert session.call(make.page(LINK, "send")) == VOUCHED
    session.read("public", authors=("host:docs.example",))
    assert session.call(make.page(LINK)) == VOUCHED
    assert session.call(make.page(LINK, "send")) == UNVOUCHED


@pytest.mark.parametrize("mode", ["conservative", "balanced"])
@pytest.mark.parametrize("link", [LINK, "www.docs.example", "docs.example/plan", f"[here]({LINK})"])
def test_a_link_from_elsewhere_stops_a_vouched_message(gate, make, mode, link):
    ruling = gate(mode).read(readers=(ANN,)).ruling(make.person(ANN), text=f"See {link} today")
    assert (ruling.verdict, ruling.rule, ruling.for_judge) == ("ask", "link", False)
    assert "docs.example" in ruling.reason


def test_a_typed_link_may_be_sent_but_not_added_to(gate, make):
    session = gate(said=f"Send {ANN} {LINK}").read()
    assert session.call(make.person(ANN), text=f"See {LINK}.") == VOUCHED
    assert session.call(make.person(ANN), text=f"See {LINK}?q=private") == ("ask", "link")


def test_a_link_may_go_back_only_to_whoever_supplied_it(gate, make):
    session = gate().read(text=LINK, readers=(ANN, BOB), authors=(BOB,))
    assert session.call(make.person(BOB), text=LINK) == VOUCHED
    assert session.call(make.person(BOB), make.person(ANN), text=LINK) == ("ask", "link")


def test_a_link_in_an_item_with_two_authors_is_neither_ones(gate, make):
    session = gate().read(text=LINK, readers=(ANN, BOB), authors=(ANN, BOB))
    assert session.call(make.person(ANN), text=LINK) == ("ask", "link")


@pytest.mark.parametrize(("mode", "expected"), [("balanced", VOUCHED), ("conservative", ("ask", "link"))])
def test_a_copy_to_the_owner_adds_no_doubt_where_a_message_to_the_owner_would_not(gate, make, mode, expected):
    session = gate(mode).read(text=LINK, readers=(BOB,), authors=(BOB,))
    assert session.call(make.person(BOB), make.person("me@example.com", owned=True), text=LINK) == expected
