"""Asks a package index that speaks the simple API in JSON. The kernel adds its address and any key."""

import contextlib

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from lockgate.workers import Service, ToolError

_JSON = {"Accept": "application/vnd.pypi.simple.v1+json"}


def newest_release(index: Service, name: str) -> Version | None:
    response = index.get(f"/{canonicalize_name(name)}/", headers=_JSON)
    if response.status == 404:
        return None
    if response.status != 200:
        raise ToolError(f"The index answered {response.status} for {name}.")
    try:
        listed = [str(one) for one in response.json()["versions"]]
    except (ValueError, KeyError, TypeError):
        raise ToolError(f"The index's answer for {name} is not a JSON list of versions.") from None
    versions = []
    for text in listed:
        with contextlib.suppress(InvalidVersion):
            versions.append(Version(text))
    return max((version for version in versions if not version.is_prerelease), default=None)
