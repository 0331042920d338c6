"""What is installed is what is in the tree: the package list is written by hand, so it is checked."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def source_files():
    """As they are named once installed. The links in src/lockgate lead to the other folders."""
    return {
        Path(folder, name).relative_to(ROOT / "src").as_posix()
        for folder, _, names in os.walk(ROOT / "src" / "lockgate", followlinks=True)
        for name in names
        if Path(folder).name != "__pycache__" and not name.startswith(".")
    }


def test_the_package_list_matches_the_tree():
    files = source_files()
    folders = {os.path.dirname(file) for file in files if file.endswith(".py")}
    assert sorted(SETUP["packages"]) == sorted(folder.replace("/", ".") for folder in folders)
    assert {f"{folder}/__init__.py" for folder in folders} <= files


def test_each_link_leads_to_the_folder_that_is_packaged():
    for package, folder in SETUP["package-dir"].items():
        assert (ROOT / "src").joinpath(*package.split(".")).resolve() == (ROOT / folder).resolve()


def test_a_wheel_holds_every_module_and_data_file_and_nothing_else(tmp_path):
    # Built from a copy, since a stale build folder or file list in the checkout would fill the gaps.
    for folder in SETUP["package-dir"].values():
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-P", "-c", build], cwd=tmp_path, check=True)
    (path,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        names = set(wheel.namelist())
    metadata = {name for name in names if ".dist-info/" in name}
    assert names - metadata == source_files()
    assert {"LICENSE", "entry_points.txt"} <= {os.path.basename(name) for name in metadata}


def sources_with(pattern):
    root, folders = Path(__file__).parent.parent, ("capabilities", "kernel", "sandbox", "src", "workers")
    files = [path for name in folders for path in (root / name).rglob("*.py")]
    assert len(files) > 100
    return [path for path in files if re.search(pattern, path.read_text())]


def test_no_pattern_has_a_possessive_group():
    """Before Python 3.11.5, as on Debian 12, one can keep part of a repetition that failed. An atomic group cannot."""
    assert sources_with(r"(?<![\\(])\)(?:[*+?]|\{[0-9,]+\})\+") == []


def test_no_field_counts_to_a_thousand_in_its_pattern():
    """pydantic writes out each repetition, which can take megabytes in every process. `max_length` takes none."""
    assert sources_with(r'pattern=r"[^"]*\{[0-9]*,?[0-9]{4,}\}') == []
