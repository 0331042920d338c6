"""Fails if our modules import one another in a cycle. Imports inside functions, and for types alone, count."""

import sys
from collections import deque
from collections.abc import Mapping

from benchmarks.tcb.imports import Source


def fault(source: Source) -> str | None:
    """Names the shortest cycle through each module that is in one."""
    graph = {name: source.named_by(name) for name in source.modules}
    cycles = {frozenset(cycle): cycle for name in sorted(graph, reverse=True) if (cycle := _way_back(graph, name))}
    return "\n".join(f"Import cycle: {' -> '.join(cycle)}" for cycle in sorted(cycles.values())) or None


def _way_back(graph: Mapping[str, set[str]], start: str) -> list[str] | None:
    paths, seen = deque([[start]]), {start}
    while paths:
        path = paths.popleft()
        if start in graph[path[-1]]:
            return [*path, start]
        paths += ([*path, name] for name in sorted(graph[path[-1]] - seen))
        seen |= graph[path[-1]]
    return None


if __name__ == "__main__":
    sys.exit(fault(Source()))
