"""A call's intent is on disk before anything can come of it."""

from unittest.mock import MagicMock

import pytest

from lockgate.capabilities import scopes
from lockgate.capabilities.gating import Loan, Perform, Source
from lockgate.kernel import performing

READ = scopes.FileScope(path="/notes")


@pytest.mark.parametrize(
    ("scope", "synced"),
    [
        (READ, False),
        (scopes.FolderScope(path="/work", level="internal"), False),
        (scopes.FileScope(path="/notes", write=True), True),
        (scopes.UrlScope(url="https://example.com/"), True),
        (scopes.MailScope(account="home", access="read"), True),
        (scopes.MemoryScope(write=True), True),
        (scopes.McpScope(server="wiki", tool="search"), True),
    ],
)
async def test_a_call_that_can_send_or_write_starts_only_once_its_intent_is_synced(monkeypatch, scope, synced):
    asked, seen = MagicMock(), []
    asked.context.intents, asked.context.table.levels.lowest = {"c"}, "public"
    asked.context.kernel.staged = 0

    async def start_worker(call, cost):
        seen.append(asked.context.kernel.store.database.sync.called)
        raise InterruptedError

    monkeypatch.setattr(performing, "in_a_worker", start_worker)
    loans = tuple(Loan(parameter="p", name="n", scope=one) for one in (READ, scope))
    order = {"tool": "t", "digest": "", "arguments": {}, "drop_security_messages": "never"}
    with pytest.raises(InterruptedError):
        await performing.perform(asked, Perform(call="c", source=Source(of="plugin", name="p"), loans=loans, **order))
    assert seen == [synced]
