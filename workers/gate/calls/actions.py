"""What a call would do, in words for a person: "forward the mail “Payroll” from “hr@example.com” to eve@example.org".

Text that a sender or the agent wrote stands between “ and ”, on one line, and cannot close those marks. A message or an
event is named only from the heading that a bundled tool gave it, so no message can rename another.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from lockgate.capabilities.gating import Loan
from lockgate.capabilities.place_names import plainly
from lockgate.capabilities.requests import Item
from lockgate.capabilities.scopes import CalendarScope, MailScope, RecipientScope
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.service_names import ServiceName

MAX_TITLES = 2_000
_LONGEST_QUOTE = 120
_MOST_LISTED = 5
_LONGEST = 1_500

_ACTIONS = {
    "fetch": "fetch {url}",
    "web_search": "search the web for {query}",
    "read_file": "read {path}",
    "write_file": "write the file {path}",
    "edit_file": "edit the file {path}",
    "shell": "run the command {command}[ in {folder}][, {background}]",
    "shell_output": "read the output of the background command {id}",
    "shell_stop": "stop the background command {id}",
    "exec": "run the agent {command}",
    "remember": "remember {text}",
    "forget": "forget the note {id}",
    "read_mail": "read {id}",
    "release_mail": "read a withheld mail from {sender}",
    "save_attachment": "save an attachment of {id} as {path}",
    "draft_mail": "save a draft {subject}[ to {people}][, with {attachments} attached]",
    "send_mail": "send a mail {subject} to {people}[, with {attachments} attached]",
    "reply_mail": "send {people} a reply to {id}",
    "forward_mail": "forward {id} to {people}",
    "answer_invitation": "answer {answer} to {people} about the invitation in {id}",
    "move_mail": "move {ids} to the folder {folder}",
    "flag_mail": "mark {ids}[ as {mark}]",
    "trash_mail": "move {ids} to the trash",
    "create_event": "add {title} at {start} to {calendar}[, and invite {people}]",
    "read_event": "read {event}",
    "change_event": "change {event}[, and tell {people}]",
    "cancel_event": "cancel {event}[, and tell {people}]",
    "answer_event": "answer {answer} to {people} about {event}",
}
"""A part in brackets is left out if it has nothing to name."""
_DOUBLE_QUOTES = '"“”„‟\uff02〝〞〟❝❞″'
_DEFUSED = str.maketrans(f"<>[]{_DOUBLE_QUOTES}", "()()" + "'" * len(_DOUBLE_QUOTES))
"""Without brackets, no mail program that shows a report can take a quotation for an image."""

Titles = dict[str, str]
"""The words for each message and event that has been listed, by its id."""


def action_of(plan: Plan, titles: Titles) -> str:
    tool = plan.request.tool
    if plan.tool.plugin is not None or tool not in _ACTIONS:
        names = [one.shown for one in plan.request.destinations if ServiceName.of(one.party)]
        named = _listed([*names, *(_words(loan, titles) for loan in plan.loans if loan.scope != plan.tool.remote)])
        return f"use the tool {tool}{f' with {named}' if named else ''}"[:_LONGEST]
    parts = defaultdict(str, {name: quoted(str(value)) for name, value in plan.arguments.items() if value})
    for parameter in {loan.parameter for loan in plan.loans} - {"command"}:
        parts[parameter] = _listed(_words(loan, titles) for loan in plan.loans if loan.parameter == parameter)
    parts["background"] = parts["background"] and "and leave it running"
    parts["people"] = _listed(loan.scope.address for loan in plan.loans if isinstance(loan.scope, RecipientScope))
    template = re.sub(r"\[(.*?\{(\w+)\}.*?)\]", lambda part: part[1] if parts[part[2]] else "", _ACTIONS[tool])
    return template.format_map(parts)[:_LONGEST]


def names_an_item(plan: Plan) -> bool:
    return any(_is_item(loan) for loan in plan.loans)


def source_of(plan: Plan, titles: Titles) -> str:
    """What a call read, as a prompt lists it."""
    return ", ".join(_words(loan, titles) for loan in plan.loans)[:200] or f"the tool {plan.request.tool}"


def note_titles(titles: Titles, plan: Plan, items: Iterable[Item]) -> None:
    if plan.tool.plugin is not None:
        return
    tool, arguments = plan.request.tool, plan.arguments
    # An attachment or a later page starts with the sender's own text.
    first_page = tool == "read_mail" and arguments.get("attachment") is None and arguments.get("page", 1) == 1
    for item in items:
        if tool in ("list_mail", "search_mail") or first_page:
            titles.update(_mail_title(item))
        elif tool in ("list_events", "read_event") and (found := re.match(r"(.+)\n  id: (\S+)", item.text)):
            titles[found[2]] = f"the event {quoted(found[1])}"
    for old in list(titles)[:-MAX_TITLES]:
        del titles[old]


def quoted(text: str) -> str:
    line = " ".join(text[: 4 * _LONGEST_QUOTE].translate(_DEFUSED).split())
    return f"“{line[:_LONGEST_QUOTE]}{'…' if len(line) > _LONGEST_QUOTE or text[4 * _LONGEST_QUOTE :] else ''}”"


def _mail_title(item: Item) -> Titles:
    """The sender is given by address, since a display name can claim to be anyone."""
    heading = item.text.partition("\n\n")[0]
    if (id := re.match(r"Id: (\S+)\n", heading)) is None:
        return {}
    subject = re.search(r"^Subject: (.+)", heading, re.MULTILINE)
    sender = f" from {quoted(item.authors[0])}" if item.authors else ""
    return {id[1]: f"the mail {quoted(subject[1])}{sender}" if subject else f"a mail{sender}"}


def _is_item(loan: Loan) -> bool:
    scope = loan.scope
    return bool(scope.message if isinstance(scope, MailScope) else isinstance(scope, CalendarScope) and scope.event)


def _words(loan: Loan, titles: Titles) -> str:
    if isinstance(loan.scope, MailScope):
        noun, place = "mail", plainly(f"the mailbox {loan.scope.account}")
    elif isinstance(loan.scope, CalendarScope):
        noun, place = "event", plainly(f"the calendar {loan.scope.name}")
    else:
        return loan.name
    return titles.get(loan.name.strip(), f"the {noun} {quoted(loan.name)} in {place}") if _is_item(loan) else place


def _listed(words: Iterable[str]) -> str:
    *first, last = list(dict.fromkeys(words)) or [""]
    if len(first) >= _MOST_LISTED:
        first, last = first[: _MOST_LISTED - 1], f"{len(first) + 2 - _MOST_LISTED} more"
    return f"{', '.join(first)} and {last}" if first else last
