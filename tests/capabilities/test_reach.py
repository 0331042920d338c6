"""The kernel's own check of a scope, with no gate."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lockgate.capabilities import scopes
from lockgate.capabilities.grants import grant_of
from lockgate.capabilities.labels import Label, StoredLabel
from lockgate.capabilities.reach import bounds_of
from lockgate.sandbox.programs.autorun import HOOKS, NAMES, Autorun
from lockgate.workers.policy.load import checked

POLICY = b"""
web.hosts = ["*"]
hosts."*.example.com" = { clearance = "public" }
hosts."wiki.example.com" = { clearance = "confidential", label = { level = "internal" } }
recipients."*@example.com" = { clearance = "public" }
recipients."ann@example.com" = {}
files.docs = { path = "/srv/docs", access = "write" }
files.team = { path = "/srv/docs/team", access = "write", label = { readers = ["bob@example.com"] } }
services.notes = { url = "https://notes.example", key = { env = "KEY" }, allow = ["GET /v1/*"] }
mail.home = { address = "me@example.org", imap = "imaps://example.org" }
calendars.feed = { url = "https://example.org/a.ics", label = { level = "confidential" } }

[mcp.wiki]
url = "https://wiki.example"
label = { level = "internal" }
tools = { erase = { enabled = false }, payroll = { label = { level = "confidential" } } }
"""
TABLE = checked(POLICY, "/srv/policy.toml").table
NOTES = scopes.ServiceScope(name="notes", allow=("GET /v1/a",))
SEARCH = scopes.MailScope(account="home", access="read")


@pytest.mark.parametrize(
    ("scope", "reads", "cleared_for"),
    [
        (scopes.FileScope(path="/srv/docs/a"), "internal", "confidential"),
        (scopes.FileScope(path="/srv/docs/new", write=True), None, "confidential"),
        (scopes.FileScope(path="/srv/docs/team/new", write=True), None, "public"),
        (scopes.UrlScope(url="https://example.net/"), "public", "internal"),
        (scopes.UrlScope(url="https://www.example.com/"), "public", "public"),
        (scopes.UrlScope(url="https://wiki.example.com/"), "internal", "confidential"),
        (scopes.RecipientScope(address="bob@example.com"), None, "public"),
        (scopes.RecipientScope(address="ann@example.com"), None, "internal"),
        (NOTES, "internal", "internal"),
        (SEARCH, "internal", "internal"),
        (scopes.CalendarScope(name="feed", write=False), "confidential", "confidential"),
        (scopes.McpScope(server="wiki", tool="search"), "internal", "internal"),
        (scopes.McpScope(server="wiki", tool="payroll"), "confidential", "internal"),
    ],
)
def test_a_scope_has_its_label_and_its_clearance(scope, reads, cleared_for):
    bounds = bounds_of(scope, grant_of(TABLE, "/srv", None))
    assert (bounds.barred, bounds.label and bounds.label.level) == (None, reads)
    assert [level for level in TABLE.levels.names if bounds.clears(TABLE, level)][-1] == cleared_for
    if reads is not None:
        assert bounds_of(scope, grant_of(TABLE, "/srv", None, [[]])).barred


@pytest.mark.parametrize(
    ("scope", "why"),
    [
        (scopes.FileScope(path="/srv/policy.toml"), "own policy"),
        (scopes.FileScope(path="/srv/docs/.env"), "looks like a secret"),
        (scopes.FileScope(path="/srv/docs/scripts/pre-commit", write=True), "executed later"),
        (scopes.ServiceScope(name="notes", allow=("POST /v1/a",)), "not in `allow`"),
        (scopes.ServiceScope(name="wiki", allow=()), "no [services.wiki]"),
        (scopes.MailScope(account="home", access="send"), "no smtp"),
        (scopes.CalendarScope(name="feed", write=True), "only be read"),
        (scopes.CalendarScope(name="notes", write=False), "not enabled"),
        (scopes.McpScope(server="wiki", tool="erase"), "does not enable"),
        (scopes.ShellScope(command="true"), "no [shell]"),
        (scopes.ContactsScope(), "not enabled"),
    ],
)
def test_what_the_policy_does_not_give_is_barred(scope, why):
    assert why in bounds_of(scope, grant_of(TABLE, "/srv", None)).barred


def test_a_file_is_labelled_by_what_was_written_to_it():
    stored = StoredLabel(Label(level="confidential"))
    bounds = bounds_of(scopes.FileScope(path="/srv/docs/a"), grant_of(TABLE, "/srv", None), stored)
    assert bounds.label.level == "confidential"


_PLAIN = ["a", "a\nb", ".git", ".GIT", "node_modules", "Node_Modules", "site-packages", "bin", "refs/heads", "hooks"]
_GUARDED = [name.replace("*", "x") for name in (*NAMES, *HOOKS, "PRE-PUSH")]


@given(st.lists(st.sampled_from(_PLAIN) | st.sampled_from(_GUARDED), min_size=1, max_size=4))
def test_the_table_guards_the_same_names_as_a_programs_warden(names):
    path = "/" + "/".join(names)
    expected = "/.git/" in f"{path.lower()}/" or Autorun().role(path, lambda other: False) is not None
    assert TABLE.guards.runs_later(path) == expected
