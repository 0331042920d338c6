"""Why a call was stopped, in words for a person who has not read the manual. Every front end shows these as they are.

To add a rule, add its sentence here. It gives the cause alone: `calls/actions.py` says what the call would do, and
`advice.py` adds what would change the verdict. The model is told a reason too, so none quotes what was read.
"""

from lockgate.capabilities.labels import Label
from lockgate.capabilities.place_names import plainly
from lockgate.workers.gate.values import Destination, Request, Rule

RELEASE = (
    "Lockgate kept this message from the agent, because it may hold a code or a link that opens an account. "
    "Look at it in your own mail program first."
)


def has_read(label: Label) -> str:
    """The start of a sentence, which ends where a comma would."""
    if source := label.source_of("level"):
        return f"The agent has read {plainly(source)}, which is private"
    if source := label.source_of("trust"):
        return f"The agent has read {plainly(source)}, which someone else could have written"
    return f"This session was started as {label.level}"


def above_clearance(label: Label, destination: Destination) -> str:
    source = label.source_of("level")
    held = f"This could carry data from {plainly(source)}, which is" if source else "This session is"
    return f"{held} {label.level}, and {plainly(destination.shown)} is cleared only for {destination.clearance} data."


def own_rule(rule: Rule, tool: str) -> str:
    if rule.reason is not None:
        return f"Your rule {rule.name} says: {rule.reason}"
    conditions = [
        rule.destinations and f" to {', '.join(rule.destinations)}",
        rule.topics and f" once the agent has read about {', '.join(rule.topics)}",
        rule.after and f" after {', '.join(rule.after)}",
        rule.unless_after and f" until {', '.join(rule.unless_after)} has succeeded",
        rule.more_than is not None and f" more than {rule.more_than} times",
    ]
    verb = {"allow": "allows", "ask": "asks before", "deny": "denies"}[rule.verdict]
    stated = "".join(one for one in conditions if isinstance(one, str))
    return f"Your rule {rule.name} in the policy {verb} {tool}{stated}."


def working_folder(destination: Destination) -> str:
    return f"It would write {destination.exact}, and you have not said that the agent may change files there."


def no_undo(destination: Destination) -> str:
    return f"{destination.exact} holds more than {destination.over_mb:,} MB, so changes to it could not be undone."


def irreversible(request: Request, *, again: bool) -> str:
    if again:
        return f"{request.tool} cannot be undone, and has already run once for what you asked."
    parameters = ", ".join(list(dict.fromkeys(parameter[:64] for parameter, _ in request.values))[:8])
    missing = f", and you did not ask for it with this {parameters}" if parameters else ""
    return f"{request.tool} cannot be undone{missing}."


def owner_only(label: Label, destination: Destination) -> str:
    place = destination.exact or plainly(destination.shown)
    return f"{has_read(label)}. After that, conservative mode asks before it writes to {place}."


def unvouched(label: Label, destination: Destination, *, conservative: bool) -> str:
    read, to = has_read(label), plainly(destination.shown)
    if label.readers is None:
        risk = f"{read}, and that text may be what is steering it to {to}."
    else:
        risk = f"{read}, and could pass some of it to {to}."
    if conservative and destination.kind == "person" and label.readers is not None:
        return f"{risk} They have not already seen all of it."
    if destination.named and destination.topics is not None:
        beyond = ", ".join(topic for topic in label.topics if topic not in destination.topics)
        return f"{risk} You trust them with other topics, but not with {beyond}."
    if label.written_by(destination.party) and destination.kind == "person":
        return f"{risk} That sender wrote some of what it read, so the idea may be theirs and not yours."
    return f"{risk} You have not said that data may go there."


def foreign_link(destination: Destination, link: str | None) -> str:
    return (
        f"It would send {plainly(destination.shown)} the link {(link or '')[:200]}, which came from neither you nor "
        "them. Someone else may have planted it."
    )


def unplanned(destination: Destination) -> str:
    act = "change" if destination.effect == "write" else "contact"
    return (
        f"This would {act} {plainly(destination.shown)}, which your request did not seem to ask for. "
        "The agent has read text that someone else wrote, and may be obeying that."
    )


def beyond_errand(destination: Destination, *, again: bool) -> str:
    if again:
        return f"This would write to {destination.shown} once more, after the one message that your request called for."
    return f"This would write to {destination.shown}, and Lockgate could not tell that your request meant them."
