"""Changing the policy: what is kept, what is refused, and what is never shown."""

import html
import os
import re
import tomllib
from importlib import resources
from pathlib import Path

import pytest

from lockgate import LockgateError
from lockgate.dashboard.settings import editing
from lockgate.dashboard.settings.file import Draft, PolicyFile
from lockgate.dashboard.settings.forms import FORMS, TABS
from lockgate.workers.policy.load import BUILT_IN

COMMENTED = resources.files("lockgate.cli.setup").joinpath("policy.toml").read_text()
SAMPLES = {
    "owner.addresses": "me@example.com",
    "label.readers": "ann@example.com",
    "web.hosts": "example.com",
    "on": "result",
    "path": "sample.py",
    "package": "",
    "allow": "GET /v1/*",
    "plan": "on",
    "plan.route": "m",
    "plan.reviewed": "server",
}
NAMES = {"recipients": "ann@example.com", "hosts": "docs.example.com"}
ACCOUNTS = """
[models.m]
api = "openai"
model = "m"
[services.s]
url = "https://api.example.com"
[mail.home]
address = "me@example.com"
[calendars.c]
path = "c.ics"
[mcp.server]
url = "https://mcp.example.com"
"""


def filled(field):
    by_kind = {"flag": "on", "level": "confidential", "number": "3", "choice": next(iter(field.choices), "")}
    return SAMPLES.get(field.key, by_kind.get(field.kind, "sample"))


def edit(text, form, name="", *, remove=False, **values):
    (entry,) = [one for one in editing.entries(FORMS[form], tomllib.loads(text)) if one.name == name]
    return editing.edit(text, FORMS[form], editing.Entry(name, False, {**entry.values, **values}), remove=remove)


def source(visitor):
    return html.unescape(
        re.search(r'(?s)<textarea name="text"[^>]*>\n(.*)</textarea>', visitor.get("settings/file").text)[1]
    )


def test_every_field_of_every_form_makes_a_policy_that_the_kernel_takes_and_keeps_every_comment(agent):
    text = COMMENTED + ACCOUNTS
    for form in FORMS.values():
        values = {field.key: filled(field) for field in form.fields}
        name = NAMES.get(form.id, form.id) if form.noun else editing.entries(form, tomllib.loads(text))[0].name
        text = editing.edit(text, form, editing.Entry(name, bool(form.noun), values), remove=False)
        assert values in [entry.values for entry in editing.entries(form, tomllib.loads(text))]
    assert agent.do(agent.kernel.try_policy, text, last=0) == (0, [])
    assert re.findall("#.*", text) == re.findall("#.*", COMMENTED)


def test_an_untouched_form_changes_nothing():
    text = COMMENTED + '[[rules]]\nverdict = "Deny"\ntool = "fetch"  # one, not a list\n'
    for form in FORMS.values():
        for entry in editing.entries(form, tomllib.loads(text)):
            assert editing.edit(text, form, entry, remove=False) == text


def test_comments_outlive_the_table_above_them_and_a_new_key_goes_before_them():
    start, end = COMMENTED.index("# The policy is a ceiling"), COMMENTED.index("# A folder that every task")
    assert edit(COMMENTED, "files", "home", remove=True) == COMMENTED[:start] + COMMENTED[end:]
    labelled = edit(COMMENTED, "files", "home", **{"label.level": "public"})
    assert 'grant_only = true\nlabel = {level = "public"}\n' in labelled


RULES = [
    '# No pages.\n[[rules]]\nverdict = "deny"\ntool = "fetch"  # at all\n',
    '# None,\n# ever.\n[[rules]]\nverdict = "deny"\n# Or exec?\ntool = "shell"\nreason = """\n# a\n[[rules]]\n"""\n',
    '[[ "rules" ]]\nverdict = "deny"\ntool = [\n  "a]",  # [\n]\n',
]
WEB = '# The web.\n[web]\nhosts = ["*"]\n'


def add(text, form, name="", **values):
    entry = editing.Entry(name, True, {**editing.blank(FORMS[form]).values, **values})
    return editing.edit(text, FORMS[form], entry, remove=False)


@pytest.mark.parametrize("gap", ["\n", ""])
@pytest.mark.parametrize("number", range(3))
def test_a_rule_takes_its_own_comments_with_it_and_no_others(number, gap):
    rest = RULES[:number] + RULES[number + 1 :]
    assert edit(gap.join([*RULES, WEB]), "rules", str(number + 1), remove=True) == gap.join([*rest, WEB])


@pytest.mark.parametrize("number", range(3))
def test_so_does_a_rule_in_an_inline_list(number):
    items = [f'  # No {tool}.\n  {{ verdict = "deny", tool = "{tool}" }},  # {tool}\n' for tool in "abc"]
    text = f"rules = [\n{''.join(items)}]\n"
    assert edit(text, "rules", str(number + 1), remove=True) == text.replace(items[number], "")


def test_a_new_entry_does_not_come_between_a_table_and_its_comment():
    new = '[[rules]]\nverdict = "ask"\ntool = ["a"]\n'
    assert add("\n".join([*RULES, WEB]), "rules", verdict="ask", tool="a") == "\n".join([*RULES, new, WEB])
    assert edit(f"# Mine.\n\n{WEB}", "mode", mode="relaxed") == f'# Mine.\n\nmode = "relaxed"\n\n{WEB}'
    folder = '[files.a]\npath = "/a"\n[files.a.label]\nlevel = "public"\n#trusted = true\n'
    added = add(f"{folder}\n{WEB}", "files", "b", path="/b")
    assert added == f'{folder}\n[files.b]\npath = "/b"\naccess = "inherit"\n\n{WEB}'
    assert edit(added, "files", "b", remove=True) == f"{folder}\n{WEB}"


@pytest.mark.parametrize(
    "text", [RULES[0], RULES[0].strip(), "rules = []\n", 'rules = [{ verdict = "deny", tool = "fetch" }]\n', ""]
)
def test_rules_can_be_added_and_removed_however_the_list_is_written(text):
    text = add(text, "rules", verdict="ask", tool="a")
    assert tomllib.loads(text)["rules"][-1] == {"verdict": "ask", "tool": ["a"]}
    for _ in tomllib.loads(text)["rules"]:
        text = edit(text, "rules", "1", remove=True)
    assert text.strip() == ""
    assert tomllib.loads(add(text, "rules", verdict="ask", tool="b")) == {"rules": [{"verdict": "ask", "tool": ["b"]}]}


@pytest.mark.parametrize(
    "text", ['files.a.path = "/a"\nmode = "relaxed"\n', 'files = { a = { path = "/a" } }\n', '[files]\na.path = "/a"\n']
)
def test_a_folder_can_be_added_and_removed_however_the_table_is_written(text):
    added = add(text, "files", "b", path="/b", **{"label.level": "public"})
    new = {"path": "/b", "access": "inherit", "label": {"level": "public"}}
    assert tomllib.loads(edit(added, "files", "a", remove=True)) == tomllib.loads(text) | {"files": {"b": new}}


def test_the_plan_is_turned_off_and_on_and_its_fields_need_it():
    off = edit(COMMENTED, "plan", plan="")
    assert "plan" not in tomllib.loads(off)
    assert tomllib.loads(edit(off, "plan", plan="on")) == tomllib.loads(COMMENTED)
    assert tomllib.loads(edit(off, "plan", plan="on", **{"plan.seconds": "9"}))["plan"] == {"seconds": 9}
    with pytest.raises(LockgateError, match="Plan each task"):
        edit(off, "plan", **{"plan.seconds": "9"})


def test_a_list_keeps_the_comments_of_its_items():
    text = '[web]\nhosts = [\n  "a.example",  # the wiki\n  "b.example",\n]\n'
    edited = edit(text, "web", **{"web.hosts": "a.example\nc.example"})
    assert tomllib.loads(edited) == {"web": {"hosts": ["a.example", "c.example"]}}
    assert "# the wiki" in edited


def test_what_is_typed_stays_a_value():
    typed = 'x"\nmode = "relaxed" # \\'
    edited = edit('[[rules]]\nverdict = "deny"\n', "rules", "1", reason=typed)
    assert tomllib.loads(edited) == {"rules": [{"verdict": "deny", "reason": typed}]}


def test_a_bad_value_is_named_and_the_form_comes_back_filled(visitor, agent):
    before = agent.policy.read_text()
    reply = visitor.preview("forms/owner", {"field.owner.addresses": "not an address"})
    assert (reply.status_code, agent.policy.read_text()) == (422, before)
    assert re.search(r"My addresses not an address .*not an address.* Such as me@", visitor.words(reply))
    assert ">not an address</textarea>" in reply.text
    assert "drafts/" not in reply.text
    assert "unknown key 'mdoe'" in visitor.words(visitor.preview("settings/file", {"text": 'mdoe = "relaxed"'}))


def test_a_file_that_changed_meanwhile_is_not_overwritten(visitor, agent):
    preview = visitor.preview("forms/mode", {"field.mode": "relaxed"})
    version = re.search(r'name="version" value="(\w+)"', preview.text)[1]
    agent.configure("# Changed in an editor.")
    changed = agent.policy.read_text()
    assert "has changed" in visitor.save(preview).text
    assert "has changed" in visitor.submit("forms/mode", {"version": version, "field.mode": "relaxed"}).text
    assert agent.policy.read_text() == changed


def test_a_mask_that_was_typed_never_comes_to_mean_another_secret(visitor, agent):
    def service(name, secret):
        return f'services.{name} = {{ url = "https://{name}.example", headers.X-Key = "{secret}" }}\n'

    short, long = os.urandom(6).hex(), os.urandom(12).hex()
    agent.configure(service("a", short))
    preview = visitor.preview("settings/file", {"text": source(visitor) + "# More.\n"})
    agent.configure(service("b", long))
    refused = visitor.save(preview)
    assert "no hidden value" in refused.text and short not in refused.text
    agent.configure(service("b", long) + service("a", short))
    visitor.save(visitor.save(preview))
    assert agent.policy.read_text().endswith(service("a", short) + "# More.\n")


def test_a_preview_compares_with_what_was_just_saved(visitor, agent, site):
    agent.hold_a_fetch()
    visitor.save(visitor.preview("forms/mode", {"field.mode": "relaxed"}))
    back = visitor.words(visitor.preview("forms/mode", {"field.mode": "balanced"}))
    assert f"Allowed → Asked fetch {site.url}" in back


def test_a_secret_in_the_file_is_never_shown_and_never_lost(visitor, agent):
    secrets = [os.urandom(12).hex() for _ in range(3)] + ["sk-" + os.urandom(24).hex()]
    agent.configure(f"""
        # was {secrets[3]}
        [services.s]
        url = "https://api.example.com"
        headers = {{ X-Team = '{secrets[0]}' }}
        [calendars.c]
        url = "https://calendar.example.com/{secrets[1]}.ics"
        [mcp.remote]
        url = "https://mcp.example.com/{secrets[1]}"
        headers = {{ X-Team = "team {secrets[2]}" }}
        [shell]
        env = {{ LICENCE = "{secrets[2]}" }}
    """)
    before, text = agent.policy.read_text(), source(visitor)
    preview = visitor.preview("settings/file", {"text": f"{text}# More.\n".replace("\n", "\r\n")})
    pages = preview.text + "".join(visitor.get(f"settings/{tab}").raise_for_status().text for tab in TABS)
    assert [secret for secret in secrets if secret in pages] == []
    for broken in ("[lockgate:hidden:99]", "[lockgate:hidden:]"):
        damaged = re.sub(r"\[lockgate:hidden:\d+\]", broken, text, count=1)
        assert visitor.preview("settings/file", {"text": damaged}).status_code == 422
    visitor.save(preview)
    assert agent.policy.read_text() == f"{before}# More.\n"


def test_tools_are_listed_with_what_they_may_touch(visitor, agent, write_plugin):
    plugin = '''
        from lockgate.workers import ReadableFile, tool

        @tool(irreversible=True)
        def shred(file: ReadableFile) -> str:
            """<b>Shreds</b>."""
            return ""
    '''
    agent.configure(write_plugin(plugin))
    words = visitor.read("settings/tools")
    assert "shred mine irreversible A file to read:" in words
    assert "<b>Shreds</b>." in words
    assert f"fetch bundled A URL to fetch: {agent.site.host}" in words


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_saving_keeps_the_link_mode_encoding_and_line_endings(tmp_path, state, encoding):
    real, link = tmp_path / "dotfiles.toml", tmp_path / "policy.toml"
    real.write_bytes('# Zoë\r\nmode = "balanced"\r\n'.encode(encoding))
    real.chmod(0o640)
    link.symlink_to(real)
    file = PolicyFile.read(str(link))
    Draft(file, edit(file.masked.text, "mode", mode="relaxed"), "sharing").save(str(state))
    assert real.read_bytes() == '# Zoë\r\nmode = "relaxed"\r\n'.encode(encoding)
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert sorted(tmp_path.iterdir()) == [real, link, state]


def test_the_version_that_a_save_replaces_is_kept_and_the_page_says_where(visitor, agent):
    before = agent.policy.read_bytes()
    page = visitor.words(visitor.save(visitor.preview("settings/file", {"text": "# Nothing of mine is left.\n"})))
    kept = Path(re.search(r"is kept as (\S+)", page)[1])
    assert (kept.read_bytes(), agent.policy.read_text()) == (before, "# Nothing of mine is left.\n")
    assert kept.is_relative_to(agent.kernel.state)


@pytest.mark.parametrize("fault", ["hard link", "read-only"])
def test_a_file_that_cannot_be_replaced_as_it_is_is_left_alone(policy_file, state, fault):
    policy_file.write_text("")
    if fault == "hard link":
        policy_file.with_name("other").hardlink_to(policy_file)
    else:
        policy_file.chmod(0o400)
    with pytest.raises(LockgateError, match=fault):
        Draft(PolicyFile.read(str(policy_file)), "# New.", "file").save(str(state))
    assert policy_file.read_text() == ""


def test_with_no_policy_saving_creates_the_default_one_and_the_dashboard_uses_it(visit_own, state):
    visitor, path = visit_own(None, str(state)), Path(os.environ["XDG_CONFIG_HOME"], "lockgate", "policy.toml")
    assert "No sessions yet" in visitor.read("")
    assert "no policy file" in visitor.read("settings/sources")
    visitor.save(visitor.preview("forms/web", {"field.web.hosts": ""}))
    policy = tomllib.loads(path.read_text())
    assert (policy["working_folder"], policy["web"], path.stat().st_mode & 0o777) == ("ask", {}, 0o600)
    tools = visitor.read("settings/tools")
    assert "read_file bundled" in tools
    assert "fetch bundled" not in tools
    assert "shell bundled" not in tools and policy["shell"] == tomllib.loads(BUILT_IN.decode())["shell"]
    assert "No sessions yet" in visitor.read("")
