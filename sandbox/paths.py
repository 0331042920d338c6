"""What a Python worker must read to import code, and nothing around it.

Nothing here comes from `sys.path`, which may hold the working folder or a whole checkout.
"""

import importlib.util
import mimetypes
import os
import site
import sys
import sysconfig
from collections.abc import Iterator

_PACKAGES = ("lockgate", "lockgate.capabilities", "lockgate.kernel", "lockgate.sandbox", "lockgate.workers")
_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/lib64")
_DATA = ("/etc/ld.so.cache", "/etc/localtime", "/usr/share/zoneinfo")
_NIX_STORE = "/nix/store"
_DEVICES = ("/dev/null", "/dev/zero", "/dev/urandom")


def runtime_paths() -> tuple[str, ...]:
    """The files and folders that exist, with every link resolved, sorted."""
    # `mimetypes` raises on a table that it can see and cannot read, and HTTP clients call it.
    wanted = (*_interpreter(), *_own_code(), *_LIBRARIES, *_DATA, *_DEVICES, *mimetypes.knownfiles)
    resolved = {os.path.realpath(path) for path in wanted if os.path.isabs(path)}
    return tuple(sorted(path for path in resolved if os.path.exists(path)))


def _interpreter() -> Iterator[str]:
    yield sysconfig.get_path("stdlib")
    # Besides lib-dynload, pyenv, uv and conda keep the libraries that it links to in these.
    yield os.path.join(sys.base_prefix, "lib")
    yield os.path.join(sys.base_exec_prefix, sys.platlibdir)
    # conda has time zones of its own.
    yield from (sysconfig.get_config_var("TZPATH") or "").split(os.pathsep)
    yield from site.getsitepackages()
    if site.ENABLE_USER_SITE:
        yield site.getusersitepackages()
    # Nix keeps each library and package in a folder of its own. On NixOS, every Python loads its C library there.
    if any(os.path.realpath(path).startswith(f"{_NIX_STORE}/") for path in (sys.base_prefix, "/bin/sh")):
        yield _NIX_STORE


def _own_code() -> Iterator[str]:
    """Each package is found apart, because in an editable install they do not share a folder."""
    for package in _PACKAGES:
        spec = importlib.util.find_spec(package)
        if spec is not None:
            yield from spec.submodule_search_locations or ()
