"""Confinement for workers: Landlock, seccomp, limits and optional namespaces, with ctypes alone.

A single-threaded template calls `harden` and `prepare` once. Each child that it forks closes the
descriptors that are not its own, calls `die_with_parent` and `confine`, and only then imports tool code.
The package imports anywhere; on a host that cannot confine, using it raises `Unconfinable`.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lockgate.sandbox.confinement import Profile, check_host, confine, prepare
    from lockgate.sandbox.dumps import forbid_dumps
    from lockgate.sandbox.errors import Unconfinable
    from lockgate.sandbox.limits import Limits
    from lockgate.sandbox.namespaces import harden
    from lockgate.sandbox.paths import runtime_paths
    from lockgate.sandbox.privileges import die_with_parent
    from lockgate.sandbox.selftest import Check, self_test

# Each is imported when it is first asked for, which keeps the filters out of the kernel's process.
_MODULES = {
    "Check": "selftest",
    "Limits": "limits",
    "Profile": "confinement",
    "Unconfinable": "errors",
    "check_host": "confinement",
    "confine": "confinement",
    "die_with_parent": "privileges",
    "forbid_dumps": "dumps",
    "harden": "namespaces",
    "prepare": "confinement",
    "runtime_paths": "paths",
    "self_test": "selftest",
}

__all__ = [
    "Check",
    "Limits",
    "Profile",
    "Unconfinable",
    "check_host",
    "confine",
    "die_with_parent",
    "forbid_dumps",
    "harden",
    "prepare",
    "runtime_paths",
    "self_test",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
