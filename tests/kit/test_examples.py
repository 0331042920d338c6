"""The guide's two plugins, run through the `confined` fixture as their author would run them."""

import json
import shutil
import sysconfig
import venv
from pathlib import Path

import packaging
import pytest

from lockgate import UsageError

pytest_plugins = ["lockgate.testing.fixtures"]

EXAMPLES = Path(__file__).parents[2] / "examples/plugins"


def test_expenses_are_totalled_and_saved(confined, tmp_path):
    (tmp_path / "may.csv").write_text("category,amount\nfood,1.50\nrail,20\nfood,2\n")
    result = confined(EXAMPLES / "expenses.py").call("total_expenses", sheet="may.csv", report="totals.txt")
    assert result.text == (tmp_path / "totals.txt").read_text() == "food: 3.50\nrail: 20\n"


def test_expenses_need_an_amount_and_a_granted_sheet(confined, tmp_path):
    (tmp_path / "may.csv").write_text("category,cost\n")
    plugin = confined(EXAMPLES / "expenses.py")
    assert plugin.tools["total_expenses"].parameters["required"] == ["sheet"]
    assert "may.csv has no column 'amount'" in plugin.call("total_expenses", sheet="may.csv").text
    assert plugin.call("total_expenses", sheet="../elsewhere.csv").verdict == "deny"


def test_an_amount_too_large_to_add_is_named(confined, tmp_path):
    (tmp_path / "may.csv").write_text("amount,category\n1e9999999")
    result = confined(EXAMPLES / "expenses.py").call("total_expenses", sheet="may.csv")
    assert "Line 2: '1e9999999' is not an amount." in result.text


@pytest.fixture
def outdated(tmp_path, tmp_path_factory, site):
    """The package and its dependency in an environment of their own, and an index on loopback."""
    environment = tmp_path_factory.mktemp("environment")
    venv.create(environment, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    for source in (EXAMPLES / "outdated/outdated", Path(packaging.__file__).parent):
        shutil.copytree(source, packages / source.name)
    site.serve("/simple/left-pad/", json.dumps({"versions": ["1.9", "1.10", "2.0rc1", "ancient"]}))
    site.serve("/simple/fresh/", json.dumps({"versions": ["3.1"]}))
    (tmp_path / "requirements.txt").write_text("-r base.txt\nLeft_Pad==1.9  # pinned\nfresh>=3\nunheard-of\n")
    return {"package": "outdated", "environment": environment, "policy": f'services.index.url = "{site.url}/simple"'}


def test_outdated_requirements_are_found(confined, outdated):
    plugin = confined(**outdated, grants=["read:.", "use:index"])
    assert plugin.call("outdated_requirements", file="requirements.txt").text.splitlines() == [
        "Left_Pad==1.9: the newest is 1.10",
        "unheard-of: the index has no release",
    ]


@pytest.mark.parametrize("reply", ["", "[]", "{}", '{"versions": null}'])
def test_a_reply_that_lists_no_versions_is_named(confined, outdated, site, reply):
    site.serve("/simple/left-pad/", reply)
    result = confined(**outdated, grants=["read:.", "use:index"]).call("outdated_requirements", file="requirements.txt")
    assert "answer for Left_Pad is not a JSON list of versions" in result.text


def test_a_file_goes_to_an_unvouched_index_only_if_the_person_agrees(confined, outdated, site):
    unattended, attended = confined(**outdated), confined(**outdated, on_ask=lambda ask: True)
    assert unattended.call("outdated_requirements", file="requirements.txt").verdict == "ask"
    assert site.paths == []
    assert "1.10" in attended.call("outdated_requirements", file="requirements.txt").text


def test_a_plugin_that_does_not_load_raises(confined, tmp_path):
    (tmp_path / "broken.py").write_text("import absent_library\n")
    with pytest.raises(UsageError, match=r"No module named 'absent_library' \(broken.py, line 1\).*`environment`"):
        confined(tmp_path / "broken.py")
