"""The person's own rules. A rule applies when every condition that it states holds."""

import fnmatch

from lockgate.capabilities.events import Verdict
from lockgate.capabilities.labels import ANY, Label
from lockgate.capabilities.scopes import beneath
from lockgate.workers.gate.service_names import ServiceName
from lockgate.workers.gate.values import Destination, History, Request, Rule


def applies(rule: Rule, request: Request, history: History, label: Label) -> bool:
    if not matches(rule, request, label):
        return False
    if request.under_way and rule.verdict != "allow" and (rule.after or rule.more_than is not None):
        # The call was ordered and counted as it began, and would now find itself in the way.
        return False
    if rule.after is not None and not any(_named(tool, rule.after) for tool in history.calls):
        return False
    if rule.unless_after is not None and any(_named(tool, rule.unless_after) for tool in history.succeeded):
        return False
    return rule.more_than is None or _count(rule, history) >= rule.more_than


def matches(rule: Rule, request: Request, label: Label) -> bool:
    """One destination or topic is enough to stop a call. To allow one, the rule must name them all."""
    if rule.tools is not None and not _named(request.tool, rule.tools):
        return False
    enough = all if rule.verdict == "allow" else any
    if (patterns := rule.destinations) is not None:
        found = [_reaches(one, patterns, rule.verdict) for one in request.destinations]
        if not found or not enough(found):
            return False
    if rule.topics is None:
        return True
    unlisted = ANY in label.topics and rule.verdict != "allow"
    return bool(rule.topics) and (unlisted or enough(topic in rule.topics for topic in label.topics))


def _count(rule: Rule, history: History) -> int:
    if rule.destinations is None and rule.topics is None:
        return sum(count for tool, count in history.calls.items() if rule.tools is None or _named(tool, rule.tools))
    return history.counted.get(rule.counter, 0)


def _named(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def _reaches(destination: Destination, patterns: tuple[str, ...], verdict: Verdict) -> bool:
    if destination.kind == "unknown":
        return verdict != "allow" or "*" in patterns
    if destination.kind == "store" and (path := destination.exact) is not None and path.startswith("/"):
        paths = tuple(pattern for pattern in patterns if pattern.startswith("/") or pattern == "*")
        return any(beneath(path, pattern) for pattern in paths) or _named(path, paths)
    if name := ServiceName.of(destination.party):
        own = tuple(one for one in patterns if one == "*" or ServiceName.of(one))
        if verdict == "allow":
            return any(fnmatch.fnmatchcase(name.party, one) for one in own)
        return _named(name.party, own) or _named(name.loosely, own)
    # A pattern for hosts is not one for addresses: `*.example.com` must not match `eve@x.example.com`.
    fitting = tuple(one for one in patterns if one == "*" or ("@" in one) == (destination.kind == "person"))
    host = destination.name.rpartition(":")[0] if destination.kind == "host" else ""
    return _named(destination.name, fitting) or (bool(host) and _named(host, fitting))
