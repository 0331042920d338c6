"""What holds for any terms, events and request. The examples are seeded."""

import functools
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from lockgate.capabilities.events import Standing
from lockgate.capabilities.labels import ANY, MAX_AUTHORS, MAX_TOPICS, Label, Levels
from lockgate.workers.gate import apply as events
from lockgate.workers.gate.apply import apply
from lockgate.workers.gate.decide import decide
from lockgate.workers.gate.typed import MAX_CLAUSES, typed_in
from lockgate.workers.gate.values import Destination, History, Request, Rule, State, Terms

LEVELS = Levels()
START = History(label=Label(level="public"))
PEOPLE = ["ann@example.com", "bob@example.com"]
quick = settings(max_examples=60)


def some(*values):
    return st.lists(st.sampled_from(values), max_size=2).map(tuple)


def one(*values):
    return st.sampled_from(values)


levels, topics, people = one(*LEVELS.names), some("mail", "hr", ANY), some(*PEOPLE)
digests, tools, approvers = one("a", "b"), one("pay", "send_mail"), one("person", "judge")
labels = st.builds(
    LEVELS.label,
    st.just("a source"),
    one(*LEVELS.names, "renamed"),
    topics=topics,
    readers=people,
    trusted=st.booleans(),
    authors=people,
)
destinations = st.builds(
    Destination,
    kind=one("person", "person", "host", "service", "store", "unknown"),
    name=one(*PEOPLE),
    effect=one("fetch", "write", "send"),
    clearance=levels,
    owned=st.booleans(),
    named=st.booleans(),
)
requests = st.builds(
    Request,
    tool=tools,
    digest=digests,
    destinations=st.lists(destinations, max_size=2).map(tuple),
    reads=st.none() | labels,
    links=some("docs.example/a"),
    irreversible=st.booleans(),
    values=some(("to", PEOPLE[0])),
    under_way=st.booleans(),
    approved=st.booleans(),
)
answers = st.builds(
    Standing,
    id=st.just("1"),
    choice=one("session", "always", "mine"),
    destination=one(*(f"person:{name}" for name in PEOPLE)),
    effect=one("fetch", "write", "send"),
    tools=st.tuples(tools),
    level=levels,
    topics=topics,
    session=st.none(),
    until=st.none(),
)
terms = st.builds(
    Terms,
    one("conservative", "balanced", "relaxed"),
    st.just(LEVELS),
    levels,
    st.lists(answers, max_size=2).map(tuple),
    some(Rule("all", "allow"), Rule("pay", "ask", tools=("pay",))),
)
sequences = st.lists(
    st.builds(events.Said, one("", "Hello", f"Pay {PEOPLE[0]}"))
    | st.just(events.TurnEnded())
    | st.builds(events.Received, st.just("a source"), labels, some("docs.example/a"))
    | st.builds(events.Approved.of, requests, approvers)
    | st.builds(events.Declined, digests, approvers)
    | st.builds(events.Decided, requests, st.booleans())
    | st.builds(events.Succeeded, tools)
    | st.builds(events.Rejoined, st.builds(History, label=labels)),
    max_size=8,
)


def after(terms, sequence):
    return functools.reduce(apply, sequence, State(terms, START))


def assert_not_lower(new, old):
    assert not LEVELS.above(old.level, new.level)
    assert ANY in new.topics or set(old.topics) <= set(new.topics)
    assert all(new.written_by(author) for author in old.authors)
    assert old.readers is None or (new.readers is not None and set(new.readers) <= set(old.readers))
    assert old.trusted or not new.trusted


@quick
@given(terms, st.lists(labels, max_size=2), sequences)
def test_no_sequence_of_events_lowers_a_label(terms, read, sequence):
    state = State(terms, START)
    for event in [*(events.Received("a source", label) for label in read), *sequence]:
        old, state = state.history.label, apply(state, event)
        assert_not_lower(state.history.label, old)
        if isinstance(event, events.Received):
            assert_not_lower(state.history.label, event.label)


@quick
@given(terms, sequences, requests, destinations, approvers)
def test_nothing_lifts_the_first_two_rows(terms, sequence, request, destination, by):
    state = after(terms, [*sequence, events.Approved.of(request, by)])
    denying = replace(state, terms=replace(terms, rules=(*terms.rules, Rule("never", "deny"))))
    raised = apply(state, events.Received("pay", LEVELS.label("pay", "confidential")))
    uncleared = (*request.destinations, destination.model_copy(update={"clearance": "internal"}))
    barred = [
        (state, {"outside": "Not granted."}),
        (denying, {}),
        (state, {"secret": True}),
        (raised, {"destinations": uncleared}),
        (state, {"destinations": uncleared, "reads": LEVELS.label("pay", "confidential")}),
        (state, {"yields": LEVELS.label("pay", "renamed")}),
    ]
    for state, change in barred:
        assert decide(state, request.model_copy(update=change)).verdict == "deny"


@quick
@given(terms, labels, sequences, requests)
def test_the_judge_changes_only_an_ask_that_was_put_to_it(terms, label, sequence, request):
    opening = [events.Said("Hello"), events.Received("a source", label)]
    state = after(replace(terms, mode="balanced"), [*opening, *sequence, events.Decided(request, allowed=False)])
    before, judged = decide(state, request), decide(apply(state, events.Approved.of(request, "judge")), request)
    if before.for_judge:
        assert (before.verdict, before.rule, judged.rule) == ("ask", "unvouched", "judge")
    else:
        assert judged == before


@settings(max_examples=5)
@given(st.integers(80, 120), st.integers(1, 40))
def test_history_stays_bounded(rounds, width):
    state = State(Terms("balanced", LEVELS, "internal"), START)
    for round in range(rounds):
        state = apply(state, events.Said("x" * (events.LONGEST_SAID + round)))
    for round in range(rounds):
        names = tuple(f"{round}-{number}" for number in range(width * 4))
        for event in (
            events.Received(f"item {round}", LEVELS.label("s", "internal", topics=names, authors=names)),
            events.Received(f"page {round}", LEVELS.label("s", "public", authors=("host:a",)), (*names, *"abcd")),
            events.Declined(f"call {round}"),
            events.Decided(Request(tool="fetch", digest=str(round)), allowed=True),
            events.Succeeded("fetch"),
        ):
            state = apply(state, event)
    history = state.history
    assert [len(text) for text in history.said] == [events.LONGEST_SAID] * events.MAX_SAID
    assert (len(history.read), len(history.refused)) == (events.MAX_READ, events.MAX_REFUSED)
    assert 0 < len(history.supplied) <= events.MAX_SUPPLIED
    assert (history.calls, history.succeeded) == ({"fetch": rounds}, ("fetch",))
    assert len(history.label.topics) <= MAX_TOPICS and len(history.label.authors) <= MAX_AUTHORS
    assert len(history.label.sources) <= MAX_TOPICS + 3


def test_a_long_request_has_a_bounded_number_of_orders_to_spend():
    assert len(typed_in("Delete file 13. " * 2 * MAX_CLAUSES).clauses) == MAX_CLAUSES


@quick
@given(st.text("ab1 .,'\"#$@/:\n", max_size=30), st.text("ab1 .@/:", max_size=8))
def test_no_value_that_was_not_typed_is_ordered(text, value):
    ordered = typed_in(f"Delete {text}").order("delete_file", (("path", value),), ()) is not None
    assert not ordered or value.strip("/") in text
