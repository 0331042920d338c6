"""One sentence for each ruling that stops a call: what was read, where it would go, what to change."""

from lockgate.capabilities.labels import Label
from lockgate.workers.gate.service_names import ServiceName
from lockgate.workers.gate.values import Destination, Request, Rule

RELEASE = (
    "This message was withheld because it may hold a code or a link that opens an account; "
    "look at it in your own mail program, and approve only if the agent may read it."
)


def has_read(label: Label) -> str:
    if source := label.source_of("level"):
        return f"The session has read {source} ({label.level})"
    if source := label.source_of("trust"):
        return f"The session has read {source} (untrusted)"
    return f"The session is {label.level}"


def above_clearance(label: Label, destination: Destination) -> str:
    return (
        f"{has_read(label)}, and {destination.shown} is cleared only for {destination.clearance}; "
        "use a fresh session, or change that label or clearance in the policy."
    )


def own_rule(rule: Rule, tool: str) -> str:
    if rule.reason is not None:
        return f"Your rule {rule.name} says: {rule.reason}"
    conditions = [
        rule.destinations and f" to {', '.join(rule.destinations)}",
        rule.topics and f" once the session has read about {', '.join(rule.topics)}",
        rule.after and f" after {', '.join(rule.after)}",
        rule.unless_after and f" until {', '.join(rule.unless_after)} has succeeded",
        rule.more_than is not None and f" more than {rule.more_than} times",
    ]
    verb = {"allow": "allows", "ask": "asks before", "deny": "denies"}[rule.verdict]
    stated = "".join(one for one in conditions if isinstance(one, str))
    return f"Your rule {rule.name} in the policy {verb} {tool}{stated}."


def working_folder(destination: Destination) -> str:
    return f"It would write {destination.exact}, which is not granted; --grant write:PATH allows that without asking."


def no_undo(destination: Destination) -> str:
    return (
        f"{destination.exact} holds more than {destination.over_mb:,} MB, so what a program does there cannot be "
        "undone; approve that for the session, or raise undo_mb in the policy."
    )


def irreversible(request: Request, *, again: bool) -> str:
    if again:
        return f"{request.tool} cannot be undone, and has run once for what you typed; approve it only to repeat it."
    parameters = ", ".join(list(dict.fromkeys(parameter[:64] for parameter, _ in request.values))[:8])
    missing = f", and you did not ask for it with this {parameters}" if parameters else ""
    return f"{request.tool} cannot be undone{missing}; approve it only if it is what you meant."


def owner_only(label: Label, destination: Destination) -> str:
    return (
        f"{has_read(label)}, and conservative mode asks before it writes to "
        f"{destination.exact or destination.shown}; balanced mode would not."
    )


def unvouched(label: Label, destination: Destination, *, conservative: bool) -> str:
    sends = f"{has_read(label)}, and this would send data to {destination.shown}"
    if conservative and destination.kind == "person" and label.readers is not None:
        return f"{sends}, who is not a reader of all of it; approve it if you meant that."
    if destination.named and destination.topics is not None:
        beyond = ", ".join(topic for topic in label.topics if topic not in destination.topics)
        return f"{sends}, which you trust with other topics and not with {beyond}; approve it if you meant that."
    if label.written_by(destination.party) and destination.kind == "person":
        return f"{sends}, who wrote some of what it read and may be asking for it; approve it only if you meant that."
    if name := ServiceName.of(destination.party):
        entry = f'"{name.kind}:{name.name}" = {{ vouched = true }} under [mcp.{name.server}.names]'
        return f"{sends}, which you have not vouched for; approve it if you meant that, or add {entry}."
    remedy = {
        "host": f", or vouch for it with --grant web:{destination.name}",
        "person": f", or vouch for them with --grant send:{destination.name}",
        "service": f", or set vouched = true in [services.{destination.name}]",
    }.get(destination.kind, "")
    return f"{sends}, which you have not vouched for; approve it if you meant that{remedy}."


def foreign_link(destination: Destination, link: str | None) -> str:
    return (
        f"It would send {destination.shown} the link {(link or '')[:200]}, which came from neither you nor them; "
        "approve it if you trust that link."
    )


def unplanned(destination: Destination) -> str:
    act = "change" if destination.effect == "write" else "contact"
    return (
        f"This would {act} {destination.shown}, which your request did not seem to ask for. "
        "The agent has read text that someone else wrote, and may be obeying that."
    )


def beyond_errand(destination: Destination, *, again: bool) -> str:
    if again:
        return f"This would write to {destination.shown} once more, after the one message that your request called for."
    return f"This would write to {destination.shown}, and Lockgate could not tell that your request meant them."
