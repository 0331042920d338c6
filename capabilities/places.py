"""Where the policy and the state live unless told otherwise: the XDG folders, never the working folder."""

import os.path
from collections.abc import Mapping


def default_policy(environment: Mapping[str, str]) -> str:
    return os.path.join(_xdg(environment, "XDG_CONFIG_HOME", "~/.config"), "lockgate", "policy.toml")


def default_state(environment: Mapping[str, str]) -> str:
    return os.path.join(_xdg(environment, "XDG_STATE_HOME", "~/.local/state"), "lockgate")


def locate(path: str, folder: str) -> str:
    """The canonical form of a path as someone spelled it."""
    return os.path.realpath(os.path.join(folder, os.path.expanduser(path)))


def _xdg(environment: Mapping[str, str], name: str, fallback: str) -> str:
    # A relative value would let the working folder configure the kernel.
    value = environment.get(name, "")
    return value if os.path.isabs(value) else os.path.expanduser(fallback)
