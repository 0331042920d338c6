"""What the fuzzer takes from the person's policy: where one plugin is, and the limits that it runs under.

The file is read here and not by a kernel, because a kernel reads the secrets that its policy names.
"""

import json
import os
import tomllib
from dataclasses import dataclass, field
from typing import Any

from lockgate.capabilities.compiling import read_policy
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.places import default_policy, locate
from lockgate.capabilities.suggestions import suggestion
from lockgate.client import UsageError

Table = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    name: str
    code: Table
    """Its `path` or `package`, and its `environment`."""
    settings: Table = field(default_factory=dict)
    """The policy's `levels`, `[limits]` and `[sandbox]`."""
    endpoints: dict[str, list[str]] = field(default_factory=dict)
    """What the policy allows of each service."""


def is_path(name: str) -> bool:
    """No name in a policy has either character."""
    return "/" in name or "." in name


def find_entry(name: str, policy: str | None) -> Entry:
    if is_path(name):
        if not os.path.exists(path := locate(name, os.getcwd())):
            raise UsageError(f"there is no plugin at {path}")
        return Entry("plugin", {"path": path})
    file = os.path.abspath(os.path.expanduser(policy or default_policy(os.environ)))
    document = _read(file)
    try:
        if name not in (tools := document.get("tools", {})):
            raise UsageError(f"{file} has no [tools.{name}]{suggestion(name, list(tools))}")
        folder = os.path.dirname(os.path.realpath(file))
        code = {key: locate(one, folder) for key, one in tools[name].items() if key in ("path", "environment")}
        code |= {key: one for key, one in tools[name].items() if key == "package"}
        settings: Table = {key: document[key] for key in ("levels", "sandbox") if key in document}
        settings["limits"] = {key: one for key, one in document.get("limits", {}).items() if key.startswith("tool_")}
        services = document.get("services", {}).items()
        return Entry(name, code, settings, {key: list(one.get("allow", ["GET /*"])) for key, one in services})
    except (AttributeError, TypeError, ValueError):
        raise UsageError(f"{file} is not a valid policy; `lockgate doctor` says what is wrong with it") from None


def _read(file: str) -> Table:
    try:
        data = read_policy(file) or b""
        return tomllib.loads(data.decode(json.detect_encoding(data)))
    except Misuse as error:
        raise UsageError(str(error)) from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} cannot be read as TOML: {error}") from None
