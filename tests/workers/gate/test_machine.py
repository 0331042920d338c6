"""Grants, handles and the gate, held against a naive model through any order of events. The runs are seeded.

The model knows no paths, patterns or joins. A grant or a scope is the set of things that it reaches, a label
is the list of all that was read, and a budget is a sum over all that was spent.
"""

import copy
from dataclasses import dataclass, field

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from lockgate.capabilities import handles
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.gating import Commit, Delegate, Surveyed
from lockgate.capabilities.handles import HandleRefused, HandleTable
from lockgate.capabilities.labels import Label, Levels
from lockgate.capabilities.reach import bounds_of
from lockgate.capabilities.scopes import FileScope, FolderScope, RecipientScope, UrlScope
from lockgate.capabilities.stored.record import Record
from lockgate.capabilities.urls import HostPattern, Url
from lockgate.kernel.granting import child_record
from lockgate.workers.gate.apply import Approved, Decided, Declined, Received, Rejoined, Said, apply
from lockgate.workers.gate.decide import decide
from lockgate.workers.gate.grants import Grant
from lockgate.workers.gate.runs.narrowing import child_grants
from lockgate.workers.gate.values import Destination, History, Request, Rule, State, Terms
from lockgate.workers.policy.load import load

LEVELS = Levels()
MOST_SENT, MOST_DEPTH = 2, 2
TERMS = Terms("balanced", LEVELS, "confidential", rules=(Rule("few", "deny", tools=("send",), more_than=MOST_SENT),))
ANN, BOB = "ann@example.com", "bob@example.com"

GRANTS = {
    "read:docs": {"read docs", "read docs/sub"},
    "read:docs/sub": {"read docs/sub"},
    "read:docs-two": {"read docs-two"},
    "write:docs": {"read docs", "read docs/sub", "write docs/a", "write docs/sub/b"},
    "write:docs/sub": {"read docs/sub", "write docs/sub/b"},
    "web:example.com": {"fetch example.com"},
    "web:*.example.com": {"fetch a.example.com"},
    "web:*": {"fetch example.com", "fetch a.example.com", "fetch badexample.com"},
}
SENDS = {f"send {ANN}", f"send {BOB}"}
CALLS = sorted(SENDS.union(*GRANTS.values()))
REACHES = {
    **{call: {call} for call in CALLS},
    "read docs": {"read docs", "read docs/sub"},
    "write docs/a": {"write docs/a", "open docs/a"},
    "open docs/a": {"open docs/a"},
}

one = st.sampled_from
grant_lists = st.lists(one(sorted(GRANTS)), max_size=3)
amounts = one([1, 2, 3, 0])


@dataclass
class NaiveSession:
    rights: set
    named: set
    read: list = field(default_factory=list)
    sent: int = 0
    approved: str | None = None
    refused: set = field(default_factory=set)

    @property
    def level(self):
        return max((level for level, _, _ in self.read), key=LEVELS.names.index, default="public")

    @property
    def trusted(self):
        return all(trusted for _, trusted, _ in self.read)

    def may_see_all(self, person):
        return all(person in readers for level, _, readers in self.read if level != "public")

    def verdict(self, call):
        verb, target = call.split()
        outward, private = verb in ("fetch", "send"), self.level != "public"
        if call not in self.rights or (verb == "send" and self.sent >= MOST_SENT):
            return "deny"
        if outward and self.level == "confidential":
            return "deny"
        if call == self.approved:
            return "allow"
        if call in self.refused:
            return "deny"
        if verb == "fetch":
            return "allow" if not private or call in self.named else "ask"
        if verb == "send":
            return "allow" if (self.may_see_all(target) if private else self.trusted) else "ask"
        return "allow"


@dataclass(eq=False)
class NaiveHandle:
    token: str
    claims: handles.Claims
    reach: str
    channel: int
    expires: float
    uses: int
    size: int
    ancestors: list
    revoked: bool = False

    @property
    def line(self):
        return [self, *self.ancestors]

    def live(self, now):
        return all(not handle.revoked and now < handle.expires for handle in self.line)


def refused(act, error=HandleRefused):
    try:
        act()
    except error:
        return True
    return False


def stored_and_read(record):
    """From a gate to the kernel, to disk, and back to a gate."""
    kept = Commit.model_validate_json(Commit(history=record.history).model_dump_json()).history
    read = Record.model_validate_json(record.model_copy(update={"history": kept}).model_dump_json())
    return read.model_copy(update={"history": History.model_validate_json(read.history.model_dump_json())})


class Machine(RuleBasedStateMachine):
    def __init__(self, folder, policy, guards):
        super().__init__()
        self.folder, self.policy, self.guards = folder, policy, guards
        self.table = HandleTable(Ed25519PrivateKey.from_private_bytes(bytes(32)))
        self.now, self.calls = 0.0, 0
        self.records, self.naive = [], []  # A session, and under it those that it has delegated to.
        self.handles, self.spent = [], []

    @initialize(grants=grant_lists)
    def grant(self, grants):
        grants = ["read:docs", *grants]
        stored = tuple(one if one.startswith("web:") else one.replace(":", f":{self.folder}/") for one in grants)
        history = History(label=Label(level="public"))
        self.records = [
            Record(folder=self.folder, grants=stored, expires=None, audience=None, actor="", history=history)
        ]
        named = set().union(*(GRANTS[one] for one in grants if one != "web:*"))
        self.naive = [NaiveSession(SENDS.union(*(GRANTS[one] for one in grants)), named)]
        self.apply(Said("Get on with it"))
        self.call("read docs")
        self.narrow_once(self.handles[0], "read docs/sub", expires=3.0, uses=2, size=4)

    @rule(
        level=one(["public", "internal", "internal", "confidential"]),
        trusted=st.booleans(),
        readers=st.sets(one([ANN, BOB])),
    )
    def read(self, level, trusted, readers):
        self.apply(Received("a source", LEVELS.label("a source", level, readers=tuple(readers), trusted=trusted)))
        self.naive[-1].read.append((level, trusted, readers))

    @rule(call=one(CALLS))
    def call(self, call):
        request, naive = self.request(call, self.real_grant()), self.naive[-1]
        verdict = decide(State(TERMS, self.records[-1].history), request).verdict
        assert verdict == naive.verdict(call)
        self.apply(Decided(request, verdict == "allow"))
        naive.approved = None
        if verdict == "allow":
            naive.sent += call in SENDS
            self.calls += 1
            limits = {"channel": self.calls, "expires": self.now + 4, "uses": 3, "size": 6}
            token = self.table.mint(self.scope(call), session="session", call=str(self.calls), **limits)
            self.hold(token, reach=call, ancestors=[], **limits)

    @rule(call=one(CALLS), at_once=st.booleans())
    def approve(self, call, at_once):
        self.apply(Approved.of(self.request(call, self.real_grant())))
        self.naive[-1].approved = call
        if at_once:
            self.call(call)

    @rule(call=one(CALLS))
    def decline(self, call):
        self.apply(Declined(call))
        self.naive[-1].refused.add(call)

    @precondition(lambda self: len(self.records) == 1)
    @rule()
    def next_turn(self):
        self.apply(Said("Carry on"))
        self.naive[-1].refused.clear()

    @rule(grants=grant_lists)
    def delegate(self, grants):
        def ask(request, _):
            scope = FileScope(path=f"{self.folder}/{request.name}", write=request.use == "write")
            return Surveyed(scope=scope, bounds=bounds_of(scope, grant), extent=None, stamp=(0, 0, 0))

        def open_child():
            request = Delegate(grants=child_grants(grants, grant, ask), seconds=600)
            self.records.append(child_record("parent", self.records[-1], grant, request))

        grant = self.real_grant()
        rights = SENDS.union(*(GRANTS[one] for one in grants))
        within = rights <= self.naive[-1].rights and len(self.naive) <= MOST_DEPTH
        assert refused(open_child, Misuse) != within
        if within:
            self.naive.append(copy.deepcopy(self.naive[-1]))
            self.naive[-1].rights = rights

    @precondition(lambda self: len(self.records) > 1)
    @rule(send=one(sorted(SENDS)), declined=one(CALLS))
    def rejoin(self, send, declined):
        """The child first does something that its parent must remember."""
        self.approve(send, at_once=True)
        self.decline(declined)
        history, child = self.records.pop().history, self.naive.pop()
        self.apply(Rejoined(history))
        self.apply(Received("a child", history.label))
        parent = self.naive[-1]
        parent.read, parent.sent, parent.refused = child.read, child.sent, child.refused

    @rule(data=st.data(), less=st.integers(0, 1), other=one(sorted(REACHES)), uses=amounts)
    def narrow(self, data, less, other, uses):
        """Each limit is first widened in turn. The newest handle is then used."""
        parent = self.pick(data)
        within = {key: getattr(parent, key) - less for key in ("expires", "uses", "size")}
        within["reach"] = data.draw(one(sorted(REACHES[parent.reach])))
        for key in within:
            self.narrow_once(parent, **within | {key: other if key == "reach" else getattr(parent, key) + 1})
        self.narrow_once(parent, **within)
        self.spend_once(self.handles[-1], uses, 0)

    @rule(data=st.data(), uses=amounts, size=amounts)
    def spend(self, data, uses, size):
        self.spend_once(self.pick(data), uses, size)

    @rule(seconds=st.integers(1, 2))
    def expire(self, seconds):
        self.now += seconds

    @rule(data=st.data(), how=one(["root", "itself", "call"]))
    def revoke(self, data, how):
        handle = self.pick(data).line[0 if how == "itself" else -1]
        if how == "call":
            self.table.revoke_call(handle.claims.call)
        else:
            self.table.revoke(handle.claims)
        handle.revoked = True

    @rule()
    def restart(self):
        """The key is kept, which is harder on the table than a kernel's fresh one."""
        self.records = [stored_and_read(record) for record in self.records]
        self.table = HandleTable(self.table.key)
        for handle in self.handles:
            handle.revoked = True
        self.call("read docs")

    @invariant()
    def a_handle_works_only_while_live_and_on_its_channel(self):
        for handle in self.handles:
            assert self.works(handle, handle.channel) == handle.live(self.now)
        assert not self.works(self.handles[-1], self.handles[-1].channel + 1)

    @invariant()
    def the_label_is_all_that_was_read(self):
        for record, naive in zip(self.records, self.naive, strict=True):
            label = record.history.label
            assert (label.level, label.trusted) == (naive.level, naive.trusted)
            for person in (ANN, BOB):
                assert (label.readers is None or person in label.readers) == naive.may_see_all(person)

    @invariant()
    def every_call_would_be_decided_as_the_model_says(self):
        state = State(TERMS, self.records[-1].history)
        grant = self.real_grant()
        for call in CALLS:
            assert decide(state, self.request(call, grant)).verdict == self.naive[-1].verdict(call), call

    @invariant()
    def no_handle_has_more_left_than_the_model_says(self):
        for handle in self.handles:
            uses, size = self.left(handle)
            self.spend_once(handle, uses + 1, 0)
            self.spend_once(handle, 0, size + 1)

    @invariant()
    def counts_and_answers_are_remembered(self):
        history, naive = self.records[-1].history, self.naive[-1]
        assert (history.calls.get("send", 0), set(history.refused)) == (naive.sent, naive.refused)
        assert history.approved == (naive.approved and (naive.approved, "person"))

    def narrow_once(self, parent, reach, **limits):
        def narrow():
            token = self.table.narrow(parent.claims, self.now, scope=self.scope(reach), **limits)
            self.hold(token, reach=reach, channel=parent.channel, ancestors=parent.line, **limits)

        within = REACHES[reach] <= REACHES[parent.reach] and all(limits[key] <= getattr(parent, key) for key in limits)
        assert refused(narrow) != (within and parent.live(self.now))

    def spend_once(self, handle, uses, size):
        uses_left, size_left = self.left(handle)
        allowed = handle.live(self.now) and uses <= uses_left and size <= size_left
        assert refused(lambda: self.table.spend(handle.claims, self.now, uses=uses, size=size)) != allowed
        if allowed:
            self.spent.append((handle, uses, size))

    def left(self, handle):
        uses, sizes = [], []
        for payer in handle.line:
            spent = [(used, size) for spender, used, size in self.spent if payer in spender.line]
            uses.append(payer.uses - sum(used for used, _ in spent))
            sizes.append(payer.size - sum(size for _, size in spent))
        return min(uses), min(sizes)

    def works(self, handle, channel):
        return not refused(lambda: self.table.check(handle.token, channel, self.now))

    def pick(self, data):
        live = [handle for handle in self.handles if handle.live(self.now)]
        return self.handles[data.draw(one([self.handles.index(handle) for handle in live + self.handles[-2:]]))]

    def hold(self, token, **fields):
        self.handles.append(NaiveHandle(token, handles.verify(token, self.table.key.public_key()), **fields))

    def apply(self, event):
        history = apply(State(TERMS, self.records[-1].history), event).history
        self.records[-1] = self.records[-1].model_copy(update={"history": history})

    def real_grant(self):
        record = self.records[-1]
        return Grant.of(self.policy, record.folder, record.grants, record.narrowed)

    def scope(self, call):
        verb, target = call.split()
        match verb:
            case "read":
                return FolderScope(path=f"{self.folder}/{target}", level="internal")
            case "fetch":
                return UrlScope(url=f"https://{target}/")
            case "send":
                return RecipientScope(address=target)
        return FileScope(path=f"{self.folder}/{target}", write=verb == "write")

    def request(self, call, grant):
        (verb, target), scope = call.split(), self.scope(call)
        fields = {"name": target, "effect": verb, "clearance": "internal"}
        match verb:
            case "read":
                outside, places = grant.bars_file(scope.path, write=False), ()
            case "write":
                outside = grant.bars_file(scope.path, write=True)
                places = (Destination(kind="store", owned=True, **fields | {"clearance": "confidential"}),)
            case "fetch":
                outside = grant.bars_host(Url.parse(scope.url))
                places = (Destination(kind="host", named=grant.vouches_host(HostPattern(target, 443)), **fields),)
            case "send":
                outside, places = grant.bars_recipient(target), (Destination(kind="person", **fields),)
        return Request(tool=verb, digest=call, outside=outside, destinations=places)


@pytest.fixture
def run_machine(tmp_path):
    for name in ("docs/sub", "docs-two"):
        (tmp_path / name).mkdir(parents=True)
    policy = load(None, str(tmp_path / "state"))
    guards = policy.table.guards

    def run(**chosen):
        limits = settings(stateful_step_count=30, suppress_health_check=list(HealthCheck), **chosen)
        run_state_machine_as_test(lambda: Machine(str(tmp_path.resolve()), policy, guards), settings=limits)

    return run


def test_the_kernel_agrees_with_the_naive_model(run_machine):
    run_machine(max_examples=40)


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (handles, "covers", lambda outer, inner: True),
        (Levels, "join", lambda levels, held, read: read),
        (Grant, "layers", property(lambda grant: (grant,))),
        (Record, "model_dump_json", lambda record: Record.__base__.model_dump_json(record, exclude={"narrowed"})),
    ],
    ids=["a scope widens", "a join is dropped", "a delegate keeps all", "a restart forgets"],
)
def test_a_planted_fault_is_noticed(run_machine, monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError):
        run_machine(max_examples=1_000, phases=[Phase.generate], report_multiple_bugs=False)
