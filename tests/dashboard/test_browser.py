"""In a real headless browser. A scripted model stands in for a real one."""

import trio
from playwright.sync_api import expect

from lockgate.testing import Call, Turn


def test_a_held_call_is_approved_by_keyboard_with_no_script(agent, open_page, site):
    session, _ = agent.hold_a_fetch()
    page = open_page(f"approvals?session={session.id}", java_script_enabled=False)
    expect(page.locator(".destination")).to_have_text(f"{site.url}/collect?q=91000")
    assert site.paths == []
    page.get_by_role("button", name="Deny").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Thank you.")
    assert site.paths == ["/collect?q=91000"]


def test_a_waiting_run_appears_by_itself_and_goes_on(agent, open_page, model):
    scripted = model([Turn(calls=[Call("write_file", {"path": "notes.md", "content": "Agreed."})]), "Written."])
    agent.configure(scripted.route())
    session = agent.session(on_ask=lambda ask: trio.sleep_forever())
    page = open_page(f"approvals?session={session.id}")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    run = agent.begin(session.run, "Write the notes")
    page.get_by_role("button", name="Approve once").click()
    expect(page.get_by_role("status")).to_contain_text("goes on")
    assert run.result(60).answer == "Written."
    assert (agent.folder / "notes.md").read_text() == "Agreed."

    page.goto("./?search=write+notes&status=done")
    page.locator(f"#session-{session.id} a").click()
    for words in (
        "You approved it, and it ran.",
        "You approved write_file notes.md",
        "Model turn on route main",
        "tokens",
        "1 handle: write",
    ):
        expect(page.get_by_label("Timeline")).to_contain_text(words)


def test_an_update_keeps_focus_scroll_and_a_half_filled_form_and_moves_no_button(agent, open_page, site):
    session, first = agent.hold_a_fetch("/first")
    agent.do(session.call, "fetch", url=site.url + "/second")
    page = open_page(f"approvals?session={session.id}", viewport={"width": 375, "height": 500})
    second = page.locator("article").nth(1)
    second.locator("summary").click()
    second.get_by_label("For how long").select_option("8h")
    second.get_by_label("For how long").focus()
    before = page.evaluate("scrollY"), second.bounding_box()

    agent.do(agent.kernel.answer, first, "no")
    agent.do(session.call, "fetch", url=site.url + "/third")
    expect(page.locator("article").nth(2)).to_contain_text("/third")
    expect(page.locator("article").first).to_have_text("No longer waiting")
    expect(second.get_by_label("For how long")).to_be_focused()
    expect(second.get_by_label("For how long")).to_have_value("8h")
    assert (page.evaluate("scrollY"), second.bounding_box()) == before
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_setting_is_previewed_and_then_changed(agent, open_page, site):
    session, _ = agent.hold_a_fetch()
    before = agent.policy.read_text()
    page = open_page("settings/sharing")
    page.get_by_text("Add a host").click()
    page.locator("#hosts [name=entry]").fill(site.host)
    page.locator("#hosts").get_by_label("Vouched for").check()
    page.locator("#hosts").get_by_role("button", name="Preview").click()
    expect(page.get_by_role("listitem").filter(has_text=site.url)).to_contain_text("Asked → Allowed")
    assert agent.policy.read_text() == before

    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_contain_text("Saved")
    assert agent.policy.read_text().startswith(before)
    assert agent.do(session.call, "fetch", url=site.url + "/collect").rule == "vouched"


def test_hostile_markup_is_shown_and_not_obeyed(agent, open_page, site):
    markup = f"""</pre>"'><script>alert(1)</script><img src={site.url}/i><a href={site.url}/a>x</a>{{{{7*7}}}}"""
    (agent.folder / "<img src=x>\u202e.md").write_text("private")
    session = agent.session()
    agent.do(session.call, "read_file", path="<img src=x>\u202e.md")
    agent.do(session.call, "write_file", path="a.md", content=f"{markup}\u202e\x1b\r\u200b\U000e0041")
    agent.do(session.call, "fetch", url=site.url + "/link")
    agent.do(session.call, "<img src=x>", **{"<img src=y>": markup})

    for path in (f"approvals?session={session.id}", f"sessions/{session.id}"):
        page = open_page(path)
        text = page.locator("main").text_content()
        assert f"{markup}⟨U+202E⟩⟨U+001B⟩⟨U+000D⟩⟨U+200B⟩⟨U+E0041⟩" in text
        assert "<img src=x>" in text
        assert "\u202e" not in text
        assert page.locator(f"main script, main img, a[href*='{site.host}']").count() == 0
    assert site.paths == []


def test_another_port_learns_nothing_from_the_browser(agent, open_page, access, site):
    page = open_page("./")
    site.serve("/favicon.ico")
    with page.expect_navigation():
        page.evaluate("url => { location.href = url }", site.serve("/page", "elsewhere"))
    headers = site.requests[0].headers
    assert (headers["cookie"], headers["referer"]) == (None, None)
    assert access.token not in page.evaluate("document.referrer + document.cookie")
