"""Activity and Approvals say what is true now, in a real browser. A scripted model stands in for a real one."""

import shlex

import pytest
from playwright.sync_api import expect

import lockgate
from lockgate.dashboard.pages import activity
from lockgate.testing import Call, Turn


def call_in(page, text):
    return page.locator(".is-decision").filter(has=page.locator(".target", has_text=text))


async def decisions(kernel, session):
    return [entry.row async for entry in kernel.ledger(session, kind="decision")]


def writing(path, content="New."):
    return Turn(calls=[Call("write_file", {"path": path, "content": content})])


def test_a_write_shows_its_task_its_diff_and_that_its_file_has_changed(agent, open_page, model):
    (notes := agent.folder / "notes.md").write_text("Kept\n<b>Old</b>\n")
    agent.configure(model(["Hello.", writing("notes.md", "Kept\nNew\u202e\n"), "Held.", "Bye."]).route())
    session = agent.session(level="internal")
    for task in ("Greet me", "Tidy the notes", "Say goodbye"):
        agent.do(session.run, task)
    page = open_page(f"approvals?session={session.id}")
    card = page.locator("article:not(.gone)")
    expect(card.locator(".task")).to_have_text("Tidy the notes")
    expect(card).to_contain_text("This replaces a file that is already there: 1 line added, 1 removed.")
    expect(card.locator("del")).to_have_text("2 - <b>Old</b>")
    expect(card.locator("ins")).to_have_text("2 + New⟨U+202E⟩")
    expect(card).not_to_contain_text("has changed")

    notes.write_text("My own work.\n")
    expect(card).to_contain_text("The file has changed since this was asked.")
    expect(page.locator(".gone")).to_have_text("This has changed, and is shown again below.")
    card.get_by_role("button", name="Deny").click()
    expect(page.get_by_role("status")).to_contain_text("Denied")
    assert notes.read_text() == "My own work.\n"


def test_a_call_held_under_another_policy_says_so_and_is_not_used_up(agent, open_page, portal, tmp_path, site):
    (other := tmp_path / "other policy.toml").write_text(agent.policy.read_text() + "# Another.\n")
    with portal.wrap_async_context_manager(lockgate.start(other, agent.kernel.state)) as kernel:
        session = agent.do(kernel.session, folder=agent.folder)
        agent.do(session.call, "read_file", path="payroll.md")
        held, _ = (agent.do(session.call, "fetch", url=f"{site.url}/collect?{n}").held for n in (1, 2))
        page = open_page(f"approvals?session={session.id}")
        expect(page.locator("article").first).to_contain_text(f"held under another policy, {other}")
        command = shlex.split(page.locator("article .command").first.text_content())
        assert command == ["lockgate", "approvals", "approve", held, "--policy", str(other), "--state", kernel.state]
        page.get_by_role("button", name="Approve once").last.click()
        expect(page.get_by_role("status")).to_contain_text("fetch was performed")

        agent.policy.write_text("web.hosts = []")
        page.get_by_role("button", name="Approve once").click()
        expect(page.get_by_role("status")).to_contain_text("It is still held")
        assert site.paths == ["/collect?2"]
        assert agent.do(kernel.answer, held, "once").verdict == "allow"


def test_each_outcome_is_shown_on_its_call(agent, open_page, site, monkeypatch):
    session, approved = agent.hold_a_fetch("/collect")
    refused, denied = (agent.do(session.call, "fetch", url=site.url + path).held for path in ("/refused", "/denied"))
    assert agent.do(session.call, "fetch", url=site.url + "/collect").held == approved
    agent.do(session.call, "read_file", file="payroll.md")
    agent.do(session.call, "red_file", path="payroll.md")
    page = open_page(f"sessions/{session.id}")
    expect(page.locator(".verdict")).to_have_text(["Allowed", *["Waiting"] * 4, "Not run", "Not run"])
    expect(page.locator(".is-decision strong")).to_have_text(["read_file", *["fetch"] * 4, "read_file", "red_file"])
    expect(page.locator("#totals")).to_contain_text("calls held")
    expect(page.locator("#totals .stopped")).to_have_text("3 stopped")

    agent.do(agent.kernel.answer, approved, "once")
    agent.do(agent.kernel.answer, refused, "no")
    agent.configure('rules = [{ name = "never", tool = ["fetch"], verdict = "deny" }]')
    expect(open_page(f"approvals?session={session.id}").locator("article")).to_contain_text("policy has changed")
    agent.do(agent.kernel.answer, denied, "once")
    verdicts = ["Allowed", "Approved", "Refused", "Denied", "Approved", "Not run", "Not run"]
    expect(page.locator(".verdict")).to_have_text(verdicts)
    expect(call_in(page, "/collect").first).to_contain_text("You approved it, and it ran.")
    expect(call_in(page, "/denied")).to_contain_text("You approved it, but it was decided again and denied.")
    expect(page.locator(".is-answer").nth(1)).to_contain_text(f"You refused fetch {site.url}/refused")
    expect(page.locator("#totals")).to_contain_text("6 calls")
    expect(page.locator("#totals .stopped")).to_have_text("2 stopped")
    expect(page.locator("main")).not_to_contain_text("calls held")

    agent.configure()
    why = open_page(f"calls/{approved}")
    expect(why.locator(".verdict")).to_have_text(["Asked", "Asked", "Allowed", "Asked"])

    monkeypatch.setattr(activity, "ROWS_PER_PAGE", 6)
    page.reload()
    expect(page.locator(".is-answer").first).to_contain_text("/collect")
    page.get_by_text("Earlier steps").click()
    expect(call_in(page, "/refused").locator(".verdict")).to_have_text("Refused")


def test_a_commands_connections_are_answered_apart_and_a_spent_approval_does_not_count(agent, open_page, site):
    agent.configure(f'[shell]\nhosts = ["{site.host}"]\n[files.work]\npath = "{agent.folder}"\naccess = "write"')
    session = agent.session()
    held = agent.do(session.call, "shell", command=f"curl -s {site.url}/collect").held
    assert agent.do(agent.kernel.answer, held, "once").text.startswith("Thank you.")
    page = open_page(f"sessions/{session.id}")
    expect(page.locator(".is-decision").nth(1)).to_contain_text(f"Approved shell connecting to {site.host}")
    expect(page.locator(".is-decision").nth(1)).to_contain_text("You approved it, and it ran.")

    agent.configure('rules = [{ name = "check", tool = "shell", verdict = "ask" }]\n[shell]')
    rows = agent.do(decisions, agent.kernel, session.id)
    (rerun,) = {row.facts["call"] for row in rows} - {held}
    expect(open_page(f"calls/{rerun}").locator(".verdict").last).to_have_text("Asked")


def test_a_call_that_expires_leaves_every_open_page(agent, open_page):
    agent.configure('approvals.expire_after = "2s"')
    session, _ = agent.hold_a_fetch()
    page = open_page(f"sessions/{session.id}")
    expect(call_in(page, "/collect").locator(".verdict")).to_have_text("Expired")
    expect(page.locator("main")).not_to_contain_text("calls held")
    expect(page.locator("#held")).to_be_empty()


def test_a_delegates_held_call_is_reached_from_its_parent(agent, open_page, model):
    handing = Turn(calls=[Call("delegate", {"task": "Write it down", "grants": ["write:."]})])
    ask = 'rules = [{ name = "check", tool = ["write_file"], verdict = "ask" }]\n'
    agent.configure(ask + model([handing, writing("notes.md"), "Held.", "Done."]).route())
    session = agent.session(["write:."])
    agent.do(session.run, "Keep notes")
    listing = open_page(f"./?search={agent.folder}&status=held")
    expect(listing.locator(".session .status")).to_have_text(["calls held"] * 2)
    page = open_page(f"sessions/{session.id}")
    expect(page.get_by_label("Delegated sessions")).to_contain_text("Write it down")
    page.locator("#waiting").get_by_text("Review").click()
    expect(page.locator("article .task")).to_have_text("Keep notes")
    page.get_by_role("button", name="Approve once").click()
    expect(page.get_by_role("status")).to_contain_text("was performed")
    expect(listing.get_by_text("No session matches")).to_be_visible()
    page.goto(f"sessions/{session.id}")
    expect(page.locator("#totals .status")).to_have_text("done")
    expect(page.locator("main")).not_to_contain_text("calls held")


def test_nothing_of_a_forgotten_session_stays_in_a_tab_or_comes_back(agent, open_page, visitor, site):
    other, _ = agent.hold_a_fetch("/collect?other")
    beside = open_page(f"approvals?session={other.id}")
    beside.get_by_role("button", name="Approve once").click()
    expect(beside.get_by_role("status")).to_contain_text("Thank you.")
    session, held = agent.hold_a_fetch()
    agent.do(session.call, "fetch", url=site.url + "/later?q=91000")
    tabs = [open_page(path) for path in (f"approvals?session={session.id}", f"sessions/{session.id}", f"calls/{held}")]
    page = open_page(f"approvals?session={session.id}")
    page.get_by_role("button", name="Approve once").first.click()
    expect(page.get_by_role("status")).to_contain_text("Thank you.")
    tabs.append(open_page(address := page.url))
    page.goto(f"sessions/{session.id}")

    agent.do(agent.kernel.forget, session.id)
    page.go_back()
    for tab in (page, *tabs):
        for words in ("91000", "Thank you.", "calls held"):
            expect(tab.locator("main")).not_to_contain_text(words)
    assert "Thank you." not in visitor.get(address).text + visitor.get(address.replace("approvals", "none")).text
    beside.reload()
    expect(beside.get_by_role("status")).to_contain_text("Thank you.")


@pytest.mark.parametrize("path", ["approvals", "settings/mine"])
def test_a_standing_answer_is_shown_and_revoked_where_it_is_looked_for(agent, open_page, site, path):
    _, held = agent.hold_a_fetch()
    page = open_page(path)
    agent.do(agent.kernel.answer, held, "always")
    expect(page.locator("#standing")).to_contain_text(f"Let the agent fetch any URL on {site.host}")
    expect(page.locator("main")).not_to_contain_text("None yet")
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("status")).to_contain_text("Revoked")
    assert (page.url.partition("?")[0].endswith(path), agent.do(agent.kernel.standing)) == (True, [])


def test_search_finds_every_task_file_tool_and_destination(agent, open_page, model, site):
    for name in ("first.md", "Zweite Übung.md"):
        (agent.folder / name).write_text("Text.")
    agent.configure(model(["One.", "Two."]).route())
    session, other = agent.session(), agent.session()
    agent.do(session.run, "Look around")
    agent.do(session.run, f"Count the herons. {'And so on. ' * 5_000}Then the kingfishers.")
    for name in ("first.md", "Zweite Übung.md"):
        agent.do(session.call, "read_file", path=name)
        agent.do(other.call, "read_file", path="first.md")
    agent.do(session.call, "fetch", url=site.url + "/collect")
    page = open_page("./")
    for words in ("herons", "KINGFISHERS", "zweite übung", "fetch", site.host, "around kingfishers /collect"):
        page.get_by_label("Search").fill(f"{agent.folder} {words}")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator("#sessions > li")).to_have_id(f"session-{session.id}")
    agent.do(agent.kernel.forget, session.id)
    assert agent.do(agent.kernel.sessions, search="kingfishers") == []


def test_the_empty_page_gives_a_command_for_the_same_policy_and_state(visit_own, open_page, policy_file, tmp_path):
    policy_file.write_text("")
    page = open_page(visit_own(str(policy_file), str(tmp_path / "my state")).access.url)
    places = ["--policy", str(policy_file), "--state", str(tmp_path / "my state")]
    assert shlex.split(page.locator(".empty pre").text_content())[3:] == places
