"""The policy's rules, as the gate takes them."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from lockgate.workers.policy import schema


@dataclass(frozen=True)
class Rule:
    name: str
    verdict: schema.Verdict
    tools: tuple[str, ...] | None = None
    destinations: tuple[str, ...] | None = None
    topics: tuple[str, ...] | None = None
    after: tuple[str, ...] | None = None
    """One of these tools has been let through before."""
    unless_after: tuple[str, ...] | None = None
    """None of these tools has succeeded before."""
    more_than: int | None = None
    reason: str | None = None

    @property
    def counter(self) -> str:
        """Calls are counted by what the rule matches, so renaming or moving it does not start them afresh."""
        return repr((self.tools, self.destinations, self.topics))


def rule_of(number: int, rule: schema.Rule, resolve: Callable[[str], str]) -> Rule:
    def listed(names: list[str] | None) -> tuple[str, ...] | None:
        return None if names is None else tuple(names)

    def located(pattern: str) -> str:
        is_path = pattern.startswith(("/", "~", "./", "../"))
        is_name = re.match(r"(user|channel|account|item):[\w-]+/", pattern)
        if "://" in pattern or (not is_path and not is_name and "/" in pattern):
            raise ValueError(
                f"rules.{number - 1}.destination: give a host, an address, a service or a path from / or ~"
            )
        return resolve(pattern) if is_path else pattern

    return Rule(
        name=rule.name or str(number),
        verdict=rule.verdict,
        tools=listed(rule.tool),
        destinations=listed(rule.destination and [located(pattern) for pattern in rule.destination]),
        topics=listed(rule.topic),
        after=listed(rule.after),
        unless_after=listed(rule.unless_after),
        more_than=rule.more_than,
        reason=rule.reason,
    )
