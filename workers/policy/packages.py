"""Finds an installed plugin's code by reading its environment as data. None of that code runs here.

What an environment says is its packages' own word. So an editable install opens only Python packages and
modules, never the project around them, and in a plugin's own environment only those beside that environment.
"""

import ast
import csv
import email.parser
import fnmatch
import json
import os.path
import re
import sys
from collections.abc import Iterator, Sequence

from lockgate.capabilities.manifest import Plugin
from lockgate.capabilities.scopes import beneath
from lockgate.workers.policy.disk import Disk

Sources = dict[str, str]
"""The file or folder of each top-level module."""


def find_plugin(
    disk: Disk, own_sites: Sequence[str], path: str | None, package: str | None, environment: str | None
) -> Plugin:
    """Raises ValueError, with one clear line, for an environment that workers cannot use."""
    top = (package or "").partition(".")[0]
    if environment is None:
        sources = _needed(top, _editable(disk, own_sites, top)) if top else {}
        return Plugin(module=package, path=path, sources=tuple(sources.items()))
    sites, project = _sites_of(disk, environment), os.path.dirname(environment)
    found = {name: place for sources, _ in _editable(disk, sites, top).values() for name, place in sources.items()}
    if top in found and not beneath(found[top], project):
        raise ValueError(f"{top} is installed from {found[top]}, outside {project}; name that folder with `path`")
    beside = tuple((name, place) for name, place in found.items() if beneath(place, project))
    return Plugin(module=package, path=path, sites=tuple(sites), sources=beside)


def _sites_of(disk: Disk, environment: str) -> list[str]:
    """Workers run on Lockgate's interpreter, and native code is built for one version."""
    if not disk.is_file(os.path.join(environment, "pyvenv.cfg")):
        raise ValueError(f"{environment} is not a virtual environment; make one with: {sys.executable} -m venv PATH")
    ours = f"python{sys.version_info.major}.{sys.version_info.minor}"
    places = (disk.resolve(os.path.join(environment, lib, ours, "site-packages")) for lib in ("lib", "lib64"))
    if sites := [place for place in dict.fromkeys(places) if disk.is_folder(place) and beneath(place, environment)]:
        return sites
    others = [name for name in disk.names(os.path.join(environment, "lib"), "py*") if name != ours]
    fault = f"is for {others[0]}, and Lockgate runs on {ours}" if others else f"has no lib/{ours}/site-packages"
    raise ValueError(f"{environment} {fault}; make it again with: {sys.executable} -m venv --clear PATH")


def _editable(disk: Disk, sites: Sequence[str], top: str) -> dict[str, tuple[Sources, list[str]]]:
    """Each editable distribution but Lockgate, by name: its sources, and the names of those that it requires."""
    found = {}
    for folder in sites:
        for entry in disk.names(folder, "*.dist-info"):
            record, name = os.path.join(folder, entry), _normal(entry.partition("-")[0])
            if not disk.is_file(f"{record}/direct_url.json"):
                continue
            try:
                origin = json.loads(disk.metadata(f"{record}/direct_url.json") or "")
                if name != "lockgate" and origin.get("dir_info", {}).get("editable"):
                    headers = email.parser.HeaderParser().parsestr(disk.metadata(f"{record}/METADATA") or "")
                    required = [_normal(one) for one in headers.get_all("Requires-Dist", [])]
                    found[name] = (dict(_sources(disk, record, (name, top or name))), required)
            except (ValueError, SyntaxError, AttributeError, TypeError, csv.Error):
                raise ValueError(f"the record of {name} in {folder} is damaged; install it again") from None
    return found


def _needed(top: str, editable: dict[str, tuple[Sources, list[str]]]) -> Sources:
    """Of the distribution that provides `top`, and of the editable ones that it requires."""
    names = [name for name, (sources, _) in editable.items() if top in sources]
    for name in names:
        names += [other for other in editable[name][1] if other in editable and other not in names]
    return {module: place for name in names for module, place in editable[name][0].items()}


def _sources(disk: Disk, record: str, modules: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Most build tools add a folder to the path, of whose lone files only `modules` count. setuptools may map."""
    for row in filter(None, csv.reader((disk.metadata(f"{record}/RECORD") or "").splitlines())):
        file = os.path.join(os.path.dirname(record), row[0])
        if file.endswith(".pth"):
            for folder in filter(os.path.isabs, map(str.strip, _text(disk, file).splitlines())):
                packages = [name for name in disk.names(folder, "*") if disk.is_file(f"{folder}/{name}/__init__.py")]
                for name in (*packages, *modules):
                    yield from _python_at(disk, name, os.path.join(folder, name))
        elif fnmatch.fnmatchcase(os.path.basename(file), "__editable___*_finder.py"):
            mapping = re.search(r"^MAPPING\b[^=]*= *(\{.*\})$", _text(disk, file), re.MULTILINE)
            for name, place in ast.literal_eval(mapping[1]).items() if mapping else ():
                yield from _python_at(disk, name, os.path.join("/", place))


def _text(disk: Disk, file: str) -> str:
    if (text := disk.metadata(file)) is None:
        raise ValueError(f"cannot read {file}")
    return text


def _python_at(disk: Disk, name: str, place: str) -> Iterator[tuple[str, str]]:
    package, module = disk.resolve(place), disk.resolve(f"{place}.py")
    if disk.is_file(os.path.join(package, "__init__.py")):
        yield name, package
    elif module.endswith(".py") and disk.is_file(module):
        yield name, module


def _normal(requirement: str) -> str:
    return re.sub(r"[-_.]+", "_", re.split(r"[^\w.-]", requirement)[0]).lower()
