"""Plugins from installed packages. Each environment is laid out here as an installer lays one out."""

import json
import shutil
import site as site_module
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

import pytest
from psutil import _psutil_linux

from lockgate import UsageError
from lockgate.workers.policy.load import checked

PLUGIN = """
    from lockgate.workers import tool

    @tool
    def origin(module: str) -> str:
        "Where a module comes from."
        return __import__(module, fromlist=["_"]).__file__

    @tool
    def peek(path: str) -> str:
        "Open a file without a handle."
        return open(path).read()
"""


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


def plugin_of(policy):
    return checked(policy.encode(), None).table.resources["mine"].plugin


class Project:
    def __init__(self, root):
        self.root, self.environment = root, root / ".venv"
        venv.create(self.environment, symlinks=True)
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": self.environment}))

    def table(self, place='package = "mine"'):
        return f'[tools.mine]\n{place}\nenvironment = "{self.environment}"\n'

    def install_editable(self, name, source, layout, requires=""):
        """`source` is the package's folder."""
        files = {f"{name}.pth": f"{source.parent}\n"}
        if layout == "finder":
            finder = f"__editable___{name}_1_finder"
            mapping = f"MAPPING: dict[str, str] = { ({name: str(source)})!r}\ndef install(): ...\n"
            files = {f"__editable__.{name}-1.pth": f"import {finder}; {finder}.install()\n", f"{finder}.py": mapping}
        files[f"{name}-1.dist-info/direct_url.json"] = json.dumps({"dir_info": {"editable": True}})
        files[f"{name}-1.dist-info/METADATA"] = f"Name: {name}\nVersion: 1\n{requires}"
        files[f"{name}-1.dist-info/RECORD"] = "".join(f"{file},,\n" for file in files)
        for file, text in files.items():
            write(self.site / file, text)


@pytest.fixture
def project(folder):
    return Project(folder / "project")


async def test_a_package_gets_its_own_dependencies_native_ones_too(project, open_session):
    write(project.site / "mine/__init__.py", PLUGIN)
    write(project.site / "tomlkit.py")
    write(project.site / "calendar.py")
    write(project.site / "fast/__init__.py")
    native = shutil.copy(_psutil_linux.__file__, project.site / "fast")
    call = (await open_session(project.table())).call
    assert (await call("origin", module="fast._psutil_linux")).text == native
    assert (await call("origin", module="tomlkit")).text == str(project.site / "tomlkit.py")
    assert (await call("origin", module="calendar")).text.startswith(sysconfig.get_path("stdlib"))


async def test_no_code_of_an_environment_runs_outside_the_sandbox(project, open_session, folder):
    write(project.site / "mine/__init__.py", PLUGIN)
    write(project.site / "start.pth", f"import os; open('{folder}/ran', 'w').close()\n")
    assert not (await (await open_session(project.table())).call("origin", module="mine")).error
    assert not (folder / "ran").exists()


async def test_an_environment_is_for_one_plugins_workers_and_no_task_can_write_it(project, open_session, write_plugin):
    source = write(project.site / "mine/__init__.py", PLUGIN)
    other = write_plugin(PLUGIN.replace("origin", "other_origin").replace("peek", "other_peek"), "other")
    call = (await open_session(project.table() + other)).call
    assert "@tool" in (await call("peek", path=str(source))).text
    assert "The sandbox refuses" in (await call("other_peek", path=str(source))).text
    for path in (source, project.environment / "bin/activate"):
        assert "no grant lets a task write" in (await call("write_file", path=str(path), content="")).reason


@pytest.mark.parametrize("layout", ["path", "finder"])
async def test_an_editable_install_opens_the_package_and_not_its_project(layout, project, open_session):
    source = write(project.root / "mine/__init__.py", PLUGIN)
    beside = write(project.root / "local_settings.py", "private = 1")
    project.install_editable("mine", source.parent, layout)
    call = (await open_session(project.table())).call
    assert (await call("origin", module="mine")).text == str(source)
    assert "The sandbox refuses" in (await call("peek", path=str(beside))).text
    assert (await call("write_file", path=str(source), content="")).verdict == "deny"


async def test_source_that_is_far_from_its_environment_must_be_named(project, open_session, folder):
    source = write(folder / "elsewhere/mine/__init__.py", PLUGIN).parent
    project.install_editable("mine", source, "path")
    write(project.site / "dependency.py")
    with pytest.raises(UsageError, match=r"tools\.mine: mine is installed from .* name that folder with `path`"):
        await open_session(project.table())
    session = await open_session(project.table(f'path = "{source}"'))
    assert (await session.call("origin", module="dependency")).text == str(project.site / "dependency.py")


def test_an_environments_word_opens_nothing_but_python_beside_it(project, folder):
    project.install_editable("notes", write(project.root / "notes/diary.md").parent, "finder")
    project.install_editable("far", write(folder / "far/__init__.py").parent, "finder")
    assert plugin_of(project.table()).readable == [str(project.site)]


def test_in_lockgates_environment_a_package_gets_only_the_editables_that_it_requires(project, monkeypatch):
    sources = {name: write(project.root / name / "src" / name / "__init__.py").parent for name in ("a", "b_c", "d")}
    project.install_editable("a", sources["a"], "path", "Requires-Dist: B-c>=1\nRequires-Dist: idna\n")
    project.install_editable("b_c", sources["b_c"], "finder", "Requires-Dist: a\n")
    project.install_editable("d", sources["d"], "path")
    monkeypatch.setattr(site_module, "getsitepackages", lambda: [str(project.site)])
    assert plugin_of('tools.mine.package = "a.tools"').readable == [str(sources["a"]), str(sources["b_c"])]


async def test_an_environment_that_cannot_be_used_says_why(project, open_session):
    write(project.site / "mine-1.dist-info/direct_url.json", "{")
    with pytest.raises(UsageError, match=r"the record of mine in .* is damaged"):
        await open_session(project.table())
    project.site.parent.rename(project.site.parent.with_name("python3.9"))
    with pytest.raises(UsageError, match=rf"is for python3\.9, and Lockgate runs on python3\.{sys.version_info.minor}"):
        await open_session(project.table())
    shutil.rmtree(project.environment)
    with pytest.raises(UsageError, match="is not a virtual environment"):
        await open_session(project.table())
