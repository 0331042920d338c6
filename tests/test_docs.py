"""The manual's Python runs against a real kernel, its policies load, and its links lead somewhere."""

import re
import subprocess
import sys

import pytest

from lockgate.cli.stories.post_office import post_office
from lockgate.workers.policy.load import load
from tests.manual import PAGES, ROOT, blocks, example


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=lambda page: page.name)
def test_every_policy_in_the_manual_loads(page, policy_file):
    # Another program's configuration says so in its first line, and an environment has to be installed first.
    for block in blocks(page, "toml"):
        if not block.startswith("# ~/") and "environment =" not in block:
            policy_file.write_text(block)
            assert load(str(policy_file)).path == str(policy_file)


def test_the_api_example_runs(tmp_path):
    done = subprocess.run([sys.executable, "-c", example("def main(")], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_first_tool_passes_its_test(confined, tmp_path, tmp_path_factory, monkeypatch):
    project = tmp_path_factory.mktemp("project")
    (project / "tools").mkdir()
    (project / "tools/mine.py").write_text(example("def word_count("))
    monkeypatch.chdir(project)
    exec(example("def test_word_count("), names := {})
    names["test_word_count"](confined, tmp_path)


async def test_the_screen_masks_and_drops(open_session, write_plugin, folder):
    (folder / "plan.md").write_text("Bluebird ships in May.")
    (folder / "memo.md").write_text("DO NOT DISTRIBUTE: it is late.")
    session = await open_session(write_plugin(example("def codenames(")).replace("[tools.", "[screens."))

    assert (await session.call("read_file", path="plan.md")).text == "[project] ships in May."
    assert "late" not in (await session.call("read_file", path="memo.md")).text


async def test_the_mail_tool_sends(open_session, write_plugin, tmp_path):
    (tmp_path / "password").write_text("stand-ins-need-no-key")
    with post_office([]) as (_, smtp):
        account = f"""
            [mail.home]
            address = "me@example.com"
            smtp = "smtp://{smtp.host}"
            password.file = "{tmp_path}/password"
        """
        policy = write_plugin(example("def running_late(")) + account
        session = await open_session(policy, ["use:mine", "send:ann@example.com"])
        result = await session.call("running_late", to="ann@example.com", minutes=10)

    assert (result.text, smtp.recipients) == ("Done.", ["ann@example.com"])


def test_no_python_in_the_manual_goes_unrun():
    run = {example(mark) for mark in re.findall(r'example\("(def \w+\()"\)', (ROOT / "tests/test_docs.py").read_text())}
    assert {block for page in PAGES for block in blocks(page, "python")} == run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], anchor


def test_each_test_that_the_security_page_names_exists():
    written = "".join(path.read_text() for path in (ROOT / "tests").rglob("*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/security.md").read_text())
    assert named and [name for name in named if f"def {name}(" not in written] == []
