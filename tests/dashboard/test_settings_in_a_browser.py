"""Settings, used in a real browser as a new user would."""

import os
import tomllib
from pathlib import Path

import pytest
from playwright.sync_api import expect

import lockgate
from lockgate.capabilities.places import default_policy

RULES = """\
# No pages.
[[rules]]
verdict = "deny"
tool = "fetch"

# No notes.
[[rules]]
verdict = "deny"
tool = "remember"
"""


def opened(page, form, entry):
    page.locator(f"#{form} summary", has_text=entry).click()
    return page.locator(f"#{form} details[open]")


def field(place, key):
    return place.locator(f"[name='field.{key}']")


def preview(form, button="Preview"):
    form.get_by_role("button", name=button).click()
    expect(form.page.get_by_text("Before you save").or_(form.page.get_by_text("Not saved."))).to_be_visible()


def save(page):
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved. It applies")).to_be_visible()


def add_rule(page, tool, name=""):
    form = opened(page, "rules", "Add a rule")
    form.get_by_label("Stop the call").check()
    field(form, "tool").fill(tool)
    field(form, "name").fill(name)
    preview(form)


@pytest.fixture
def open_own(visit_own, open_page):
    return lambda policy, state, path: open_page(visit_own(policy, str(state)).access.url + path)


def test_rules_are_removed_with_their_comments_and_one_is_added_after_the_last(agent, open_page):
    usual = agent.policy.read_text()
    agent.configure("\n" + RULES)
    page = open_page("settings/sharing")
    for left in (RULES[RULES.index("# No notes") :], ""):
        preview(opened(page, "rules", "Rule 1"), "Remove")
        save(page)
        assert agent.policy.read_text().strip() == f"{usual}\n{left}".strip()
    add_rule(page, "read_file")
    save(page)
    assert agent.do(agent.session().call, "read_file", path="payroll.md").rule == "rule:1"


def test_a_rule_that_matches_nothing_is_warned_of_beside_its_field(agent, open_page):
    page = open_page("settings/sharing")
    add_rule(page, "write_file, edit_file\nwrite-file")
    expect(page.locator("#warnings li")).to_contain_text(["is read as one name", "did you mean 'write_file'?"])
    expect(page.locator("label", has_text="The tool is")).to_contain_text("is read as one name")
    expect(page.get_by_role("button", name="Save anyway")).to_be_visible()
    field(page, "tool").fill("write_file\nedit_file")
    preview(page.locator("details"))
    expect(page.get_by_text("The change is valid")).to_be_visible()


@pytest.mark.parametrize(
    ("tab", "form", "name", "fields", "words"),
    [
        ("sources", "files", "hr", {"path": "hr"}, "so it means FOLDER/hr; that does not exist"),
        ("tools", "tools", "mine", {"path": "mine.py"}, "FOLDER/mine.py does not exist"),
        ("screens", "screens", "mine", {"package": "no_such_module"}, "does not load"),
        ("sharing", "hosts", "a.example", {"label.topics": "calendar"}, 'use "Only for these topics"'),
    ],
)
def test_an_entry_that_would_not_work_is_warned_of(agent, open_page, tab, form, name, fields, words):
    page = open_page(f"settings/{tab}")
    editor = opened(page, form, "Add a")
    editor.locator("[name=entry]").fill(name)
    ((key, value),) = fields.items()
    field(editor, key).fill(value)
    if form == "hosts":
        field(editor, "vouched").check()
    preview(editor)
    words = words.replace("FOLDER", str(agent.policy.parent))
    expect(page.locator("label", has=field(page, key))).to_contain_text(words)
    assert "is valid" not in page.locator("main").text_content()


def test_marking_a_folder_confidential_flips_a_later_fetch_and_leaves_its_access(agent, open_page, site):
    local = 'api = "openai"\nmodel = "m"\nbase_url = "http://127.0.0.1:1"\nclearance = "confidential"'
    agent.configure(f"[models.local]\n{local}\n")
    session, _ = agent.hold_a_fetch("/later")
    page = open_page("settings/sources")
    form = opened(page, "files", "Add a folder")
    form.locator("[name=entry]").fill("work")
    field(form, "path").fill(str(agent.folder))
    field(form, "label.level").select_option("confidential")
    preview(form)
    expect(page.get_by_role("listitem").filter(has_text=f"{site.url}/later")).to_contain_text("Asked → Denied")
    save(page)
    assert agent.do(session.call, "write_file", path="notes.md", content="").rule == "working-folder"
    assert agent.do(agent.session().call, "read_file", path="payroll.md").label.level == "confidential"


@pytest.mark.parametrize("script", [True, False])
def test_back_finds_what_was_typed_and_a_new_visit_does_not(agent, open_page, script):
    page = open_page("settings/sharing", java_script_enabled=script)
    add_rule(page, "fetch", "no-web")
    page.get_by_role("link", name="Health").click()
    expect(page.get_by_role("heading", name="Health")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("Before you save")).to_be_visible()
    page.go_back()
    expect(field(page.locator("#rules details[open]"), "name")).to_have_value("no-web")
    page.get_by_role("link", name="Policy file").click()
    page.get_by_label("The policy, in TOML").fill("# Typed.\n")
    preview(page.locator("main"))
    page.go_back()
    expect(page.get_by_label("The policy, in TOML")).to_have_value("# Typed.\n")
    page.get_by_role("link", name="Policy file").click()
    expect(page.get_by_label("The policy, in TOML")).to_have_value(agent.policy.read_text())


def test_a_conflict_keeps_what_was_typed_and_what_the_editor_changed(agent, open_page):
    agent.configure(RULES)
    page = open_page("settings/sharing")
    form = opened(page, "rules", "Rule 2")
    field(form, "reason").fill("Typed.")
    preview(form)
    agent.configure('[[rules]]\nverdict = "ask"\ntool = "recall"\n' + RULES)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("has changed since you began")).to_be_visible()
    assert "Typed." not in agent.policy.read_text()
    save(page)
    rules = tomllib.loads(agent.policy.read_text())["rules"]
    assert [(one["tool"], one.get("reason")) for one in rules] == [
        ("recall", None),
        ("fetch", None),
        ("remember", "Typed."),
    ]

    form = opened(page, "rules", "Rule 1")
    field(form, "reason").fill("Too late.")
    agent.configure(RULES)
    preview(form)
    expect(page.get_by_role("alert").filter(has_text="Not saved")).to_contain_text("changed or removed")
    expect(field(page, "reason")).to_have_value("Too late.")


def test_an_error_is_said_in_words_beside_its_field_or_line(agent, open_page):
    page = open_page("settings/sharing")
    add_rule(page, "fetch", "no web")
    expect(page.locator("label", has=page.locator("[aria-invalid]"))).to_contain_text("Name May have only letters")
    expect(field(page, "name")).to_have_value("no web")
    page.get_by_role("link", name="Policy file").click()
    for wrong, words in [
        ('name = "no web"', "Line 9, rules.1.name: may have only letters"),
        ('nmae = "a"', "Line 9, rules.1: unknown key 'nmae'"),
        ("name = web", "Line 9: this is not a value; text goes in quotes"),
    ]:
        page.get_by_label("The policy, in TOML").fill(RULES.replace('tool = "remember"', wrong))
        page.get_by_role("button", name="Preview").click()
        expect(page.get_by_role("alert").filter(has_text="Not saved")).to_contain_text(words)
        page.wait_for_load_state()
        assert (
            page.locator("textarea").evaluate("one => one.value.slice(one.selectionStart, one.selectionEnd)") == wrong
        )


def test_plans_are_turned_on(agent, open_page):
    page = open_page("settings/sharing")
    page.get_by_label("Plan each task").check()
    field(page, "plan.route").fill("nowhere")
    preview(page.locator("#plan"))
    expect(page.locator("label", has=field(page, "plan.route"))).to_contain_text("There is no such route")
    field(page, "plan.route").fill("")
    page.get_by_role("button", name="Preview").click()
    save(page)
    assert tomllib.loads(agent.policy.read_text())["plan"] == {}
    expect(page.get_by_label("Plan each task")).to_be_checked()


@pytest.mark.parametrize("named", [False, True])
def test_the_first_save_makes_the_file_and_a_running_session_follows_it(open_own, portal, state, folder, named):
    path = folder.parent / "new" / "policy.toml" if named else Path(default_policy(os.environ))
    policy = str(path) if named else None
    with portal.wrap_async_context_manager(lockgate.start(policy, state, missing_ok=named)) as kernel:
        session = portal.call(lambda: kernel.session(folder=folder))
        assert portal.call(session.call, "list_files").verdict == "allow"
        page = open_own(policy, state, "settings/sharing")
        expect(page.locator(".lead")).to_contain_text(f"Saving creates {path}")
        add_rule(page, "list_files")
        expect(page.get_by_role("listitem").filter(has_text="list_files")).to_contain_text("Allowed → Denied")
        save(page)
        assert portal.call(session.call, "list_files").rule == "rule:1"
        page.close()
