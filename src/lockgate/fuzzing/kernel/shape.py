"""The shape of a policy: its rules and labels, with no path, address, command or secret.

A table or key that is added to the policy's format is left out until it is listed here.
"""

import tomllib
from pathlib import Path
from typing import Any

from lockgate.capabilities.compiling import MAX_POLICY
from lockgate.client import UsageError

Shape = dict[str, Any]

COPIED = ("version", "mode", "levels", "rules", "limits", "sandbox", "screening", "audiences")
STOOD_IN = {
    "files": ("access", "label", "grant_only"),
    "hosts": ("label", "clearance", "vouched", "topics"),
    "services": ("allow", "label", "clearance", "vouched", "topics"),
    "models": ("api", "clearance"),
}
"""Each entry of these tables gets a stand-in of its own, with these of its keys."""
MAX_STAND_INS = 100


def read_policy(path: Path) -> dict[str, Any]:
    """Only the file itself is read. Nothing that it names is looked at."""
    with path.open("rb") as file:
        data = file.read(MAX_POLICY + 1)
    if len(data) > MAX_POLICY:
        raise UsageError(f"{path}: a policy has at most {MAX_POLICY:,} bytes")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not TOML in UTF-8: {error}") from None


def shape_of(policy: dict[str, Any]) -> Shape:
    """The shape of a shape is itself, so one from a saved finding is made safe in the same way."""
    shape = {name: table for name, table in policy.items() if name in COPIED}
    for name, keys in STOOD_IN.items():
        entries = policy.get(name, {})
        if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
            raise UsageError(f"the policy's [{name}] should hold a table for each entry")
        if len(entries) > MAX_STAND_INS:
            raise UsageError(f"the fuzzer has stand-ins for at most {MAX_STAND_INS} entries of [{name}]")
        names = [f"host-{number}" for number in range(len(entries))] if name == "hosts" else entries
        kept = ({key: entry[key] for key in keys if key in entry} for entry in entries.values())
        shape[name] = dict(zip(names, kept, strict=True))
    levels = shape.get("levels", ["a", "b"])
    if not isinstance(levels, list) or len(levels) < 2 or not all(isinstance(level, str) for level in levels):
        raise UsageError("the policy's levels should be a list of at least two names")
    if not isinstance(shape.get("audiences", {}), dict):
        raise UsageError("the policy's [audiences] should hold a table for each entry")
    return shape


def left_out(policy: dict[str, Any]) -> list[str]:
    return [name for name in policy if name not in (*COPIED, *STOOD_IN)]
