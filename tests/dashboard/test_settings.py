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

COMMENTED = resources.files("lockgate.cli.setup").joinpath("policy.toml").read_text()
SAMPLES = {
    "owner.addresses": "me@example.com",
    "label.readers": "ann@example.com",
    "web.hosts": "example.com",
    "on": "result",
    "path": "sample.py",
    "package": "",
    "allow": "GET /v1/*",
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
    removed = edit(COMMENTED, "files", "home", remove=True)
    assert "files" not in tomllib.loads(removed)
    assert re.findall("(?m)^#.*", removed) == re.findall("(?m)^#.*", COMMENTED)
    labelled = edit(COMMENTED, "files", "home", **{"label.level": "public"})
    assert 'grant_only = true\nlabel = {level = "public"}\n' in labelled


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
    assert "Not saved: owner.addresses" in visitor.words(reply)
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
        assert (
            visitor.preview("settings/file", {"text": text.replace("[lockgate:hidden:1]", broken)}).status_code == 422
        )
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
    assert "No sessions yet" in visitor.read("")
