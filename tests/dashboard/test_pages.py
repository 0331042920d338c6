"""Activity, Approvals and Health, over plain HTTP."""

import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import lockgate
from lockgate.dashboard.pages import activity


def health(visitor):
    visitor.submit("health")
    while "Verifying" in (words := visitor.read("health")):
        time.sleep(0.05)
    return words


def test_a_double_submit_performs_the_call_once_and_reports_it_twice(visitor, agent, site):
    _, held = agent.hold_a_fetch()
    fields = {"choice": "once", "shown": visitor.shown(held)}
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: visitor.submit(f"approvals/{held}", fields), range(3)))
    assert all("fetch was performed" in reply.text for reply in replies)
    assert site.paths == ["/collect?q=91000"]
    assert "already been answered" in visitor.submit(f"approvals/{held}", fields | {"choice": "no"}).text


def test_an_answer_counts_only_for_the_prompt_that_was_shown(visitor, agent, site):
    session, held = agent.hold_a_fetch()
    other = agent.do(session.call, "fetch", url=site.url + "/other").held
    stale = visitor.shown(held)
    (agent.folder / "more.md").write_text("More.")
    agent.do(session.call, "read_file", path="more.md")
    assert agent.do(session.call, "fetch", url=site.url + "/collect?q=91000").held == held
    for shown in (stale, visitor.shown(other), ""):
        assert "has changed" in visitor.submit(f"approvals/{held}", {"choice": "once", "shown": shown}).text
    assert visitor.submit(f"approvals/{held}", {"choice": "yes", "shown": visitor.shown(held)}).status_code == 400
    assert "Denied" in visitor.submit(f"approvals/{held}", {"choice": "no", "shown": visitor.shown(held)}).text
    assert site.paths == []


def test_a_standing_answer_is_listed_and_revoked(visitor, agent, site):
    _, held = agent.hold_a_fetch()
    reach = f"the agent fetch any URL on {site.host}, unless it has read anything more sensitive than internal data"
    reach += ", or anything private besides your documents"
    assert f"Always, in any session: let {reach}." in visitor.read("approvals")
    visitor.submit(f"approvals/{held}", {"choice": "timed", "duration": "8h", "shown": visitor.shown(held)})
    assert f"Let {reach} until" in visitor.read("settings/sharing")
    visitor.submit(re.search(r"standing/\w+/revoke", visitor.get("settings/sharing").text)[0])
    assert agent.do(agent.kernel.standing) == []


def test_a_timeline_is_paged_explained_and_forgotten(visitor, agent, monkeypatch):
    session, _ = agent.hold_a_fetch()
    path = f"sessions/{session.id}"
    words = visitor.read(path)
    assert "Label rose to internal untrusted documents from payroll.md" in words
    assert f"1 handle: read {agent.folder}"[:80] in words
    assert "rule: unvouched" in words

    agent.configure('mode = "relaxed"')
    why = visitor.read(re.findall(r"calls/\w+", visitor.get(path).text)[-1])
    assert "What it got Asked" in why
    assert "today Allowed rule: relaxed" in why

    with monkeypatch.context() as patch:
        patch.setattr(activity, "ROWS_PER_PAGE", 2)
        assert "Allowed read_file" not in visitor.read(path)
        assert "Allowed read_file" in visitor.read(path + re.search(r"\?before=\d+", visitor.get(path).text)[0])

    words = visitor.words(visitor.submit(f"{path}/forget"))
    assert "Allowed read_file" in words
    assert "payroll" not in words
    assert "91000" not in words


def test_sessions_are_searched_and_filtered(visitor, agent):
    stopped, quiet = agent.hold_a_fetch()[0].id, agent.session().id

    def listed(**filters):
        return set(re.findall(r"session-(\w+)", visitor.get("", params={"search": str(agent.folder), **filters}).text))

    assert listed() == {stopped, quiet}
    assert listed(stopped="on") == {stopped}
    assert listed(level="public") == {quiet}
    assert "No session matches" in visitor.read("?search=nothing-has-this")


def test_health_tests_the_confinement_and_names_a_changed_row(visit_own, portal, policy_file, state, folder):
    policy_file.write_text("")
    with portal.wrap_async_context_manager(lockgate.start(policy_file, state)) as kernel:
        portal.call(lambda: kernel.session(folder=folder))
    visitor = visit_own(str(policy_file), str(state))
    words = health(visitor)
    assert "The ledger verifies: 2 rows, 2 signed" in words
    assert "ok cannot read outside files" in words
    with sqlite3.connect(state / "state.db") as database:
        database.execute("UPDATE ledger SET kind = 'other' WHERE seq = 1")
    assert "does not verify: row 1 was changed" in health(visitor)


def test_the_timeline_says_what_was_set_aside(visitor, agent):
    session = agent.do(agent.kernel.session, [f"write:{agent.folder}"], folder=agent.folder)
    agent.do(session.call, "write_file", path="<b>.md", content="text")
    (undone,) = agent.do(agent.kernel.undo, session.id)
    assert f"lockgate restore {undone.set_aside} brings it back" in visitor.read(f"sessions/{session.id}")
    assert "&lt;b&gt;.md" in (page := visitor.get(f"sessions/{session.id}").text) and "<b>.md" not in page
