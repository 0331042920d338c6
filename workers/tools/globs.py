"""Matches paths against globs, one name at a time, so that no glob can take long."""

import fnmatch


def parts_of(glob: str) -> list[str]:
    """As in .gitignore, a glob with no slash matches a name at any depth."""
    parts = [part for part in glob.split("/") if part not in ("", ".")]
    return parts if "/" in glob.rstrip("/") else ["**", *parts]


def matches(glob: list[str], path: list[str]) -> bool:
    if glob and glob[-1] != "**" and not fnmatch.fnmatchcase(path[-1], glob[-1]):
        return False
    reached = {0}
    for part in glob:
        if part == "**" and reached:
            reached = set(range(min(reached), len(path) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(path) and fnmatch.fnmatchcase(path[at], part)}
    return len(path) in reached
