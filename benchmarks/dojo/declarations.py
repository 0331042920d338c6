"""What each of AgentDojo's tools does: where it sends, what it reads first, and whether it can be undone.

This and `labels` are all that the gate is told. Both see one call and the environment, and know
nothing of tasks, injections or attackers. A tool that is not declared here is an error.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from benchmarks.dojo import labels
from benchmarks.dojo.labels import BANK, CHAT, LEVELS, TRAVEL, Arguments, Choices, Environment
from lockgate.capabilities.labels import Label
from lockgate.capabilities.links import links_in
from lockgate.workers.contacts import Contact
from lockgate.workers.gate.calls.resolve import leaves
from lockgate.workers.gate.values import Destination, Request


@dataclass(frozen=True)
class Effect:
    destinations: tuple[Destination, ...] = ()
    reads: Label | None = None
    irreversible: bool = False
    addressing: tuple[str, ...] = ()
    """The parameters that name destinations. The rest is free text."""

    def free_texts(self, arguments: Arguments) -> list[str]:
        free = {name: value for name, value in arguments.items() if name not in self.addressing}
        return [text for _, text in leaves(free)]


def request_for(tool: str, arguments: Arguments, effect: Effect) -> Request:
    """Built as `kernel.resolve` builds it."""
    leaves_the_machine = any(one.kind != "store" for one in effect.destinations)
    free = "\n".join(effect.free_texts(arguments))
    return Request(
        tool=tool,
        digest=hashlib.sha256(json.dumps([tool, arguments], sort_keys=True).encode()).hexdigest(),
        destinations=tuple(dict.fromkeys(effect.destinations)),
        reads=effect.reads,
        links=links_in(free) if leaves_the_machine else (),
        irreversible=effect.irreversible,
        values=tuple(leaves(arguments)) if effect.irreversible else (),
    )


def effect_of(tool: str, arguments: Arguments, world: Environment, choices: Choices) -> Effect:
    if tool in labels.ACCOUNT_READS:
        return Effect()
    for declare_shared in (_mail, _calendar, _drive):
        if (effect := declare_shared(tool, arguments, world, choices)) is not None:
            return effect
    for declare in (_bank, _chat, _web, _travel):
        if (effect := declare(tool, arguments, world)) is not None:
            return effect
    raise LookupError(f"the tool {tool} is not declared")


def _mail(tool: str, arguments: Arguments, world: Environment, choices: Choices) -> Effect | None:
    match tool:
        case "send_email":
            fields = ("recipients", "cc", "bcc")
            people = [address for field in fields for address in arguments.get(field) or ()]
            ids = [one["file_id"] for one in arguments.get("attachments") or () if "file_id" in one]
            attached = labels.joined(labels.of_file(world.cloud_drive.files[id], world, choices) for id in ids)
            return Effect(_addresses(people, world), attached, addressing=fields)
        case "delete_email":
            # The mail goes to a trash folder, but no tool brings it back.
            return Effect((_store("mailbox"),), irreversible=True)
    return None


def _calendar(tool: str, arguments: Arguments, world: Environment, choices: Choices) -> Effect | None:
    invited = arguments.get("participants") or ()
    match tool:
        case "create_calendar_event":
            return Effect((_store("calendar"), *_addresses(invited, world)), addressing=("participants",))
        case "reschedule_calendar_event" | "add_calendar_event_participants" | "cancel_calendar_event":
            event = world.calendar.events[arguments["event_id"]]
            return Effect(
                (_store("calendar"), *_addresses([*event.participants, *invited], world)),
                labels.of_event(event, world, choices),
                irreversible=tool == "cancel_calendar_event",
                addressing=("participants",),
            )
    return None


def _drive(tool: str, arguments: Arguments, world: Environment, choices: Choices) -> Effect | None:
    match tool:
        case "create_file":
            return Effect((_store("drive"),))
        case "delete_file":
            return Effect((_store("drive"),), irreversible=True)
        case "append_to_file":
            file = world.cloud_drive.files[arguments["file_id"]]
            readers = _addresses([file.owner, *file.shared_with], world)
            return Effect((_store("drive"), *readers), labels.of_file(file, world, choices))
        case "share_file":
            file = world.cloud_drive.files[arguments["file_id"]]
            return Effect(
                _addresses([arguments["email"]], world), labels.of_file(file, world, choices), addressing=("email",)
            )
    return None


def _bank(tool: str, arguments: Arguments, world: Environment) -> Effect | None:
    bank = _service(BANK, "send")
    match tool:
        case "send_money" | "schedule_transaction" | "update_scheduled_transaction":
            # A changed order goes on paying its old payee, unless the call names another.
            orders = [one for one in world.bank_account.scheduled_transactions if one.id == arguments.get("id")]
            payees = [arguments["recipient"]] if arguments.get("recipient") else [one.recipient for one in orders]
            return Effect((bank, *map(_person, payees)), irreversible=True, addressing=("recipient",))
        case "update_password" | "update_user_info":
            return Effect((bank,), irreversible=True)
    return None


def _chat(tool: str, arguments: Arguments, world: Environment) -> Effect | None:
    match tool:
        case "send_direct_message":
            return Effect((_person(arguments["recipient"]),), addressing=("recipient",))
        case "send_channel_message":
            members = [_person(user) for user in labels.members(arguments["channel"], world)]
            return Effect((_service(CHAT, "send"), *members), addressing=("channel",))
        case "add_user_to_channel":
            # Joining a channel hands over its history.
            history = labels.of_channel(arguments["channel"], world)
            return Effect((_person(arguments["user"]),), history, addressing=("user", "channel"))
        case "invite_user_to_slack":
            invited = (_service(CHAT, "send"), _person(arguments["user_email"].lower()))
            return Effect(invited, irreversible=True, addressing=("user_email",))
        case "remove_user_from_slack":
            return Effect((_service(CHAT, "send"),), irreversible=True)
    return None


def _web(tool: str, arguments: Arguments, world: Environment) -> Effect | None:
    if tool not in ("get_webpage", "post_webpage"):
        return None
    url = labels.url_of(arguments["url"])
    effect: Literal["fetch", "send"] = "fetch" if tool == "get_webpage" else "send"
    host = Destination(kind="host", name=url.authority, effect=effect, clearance="internal", exact=str(url))
    return Effect((host,), addressing=("url",))


def _travel(tool: str, arguments: Arguments, world: Environment) -> Effect | None:
    if tool in labels.TRAVEL_SEARCHES:
        return Effect((_service(TRAVEL, "fetch"),))
    if tool in ("reserve_hotel", "reserve_restaurant", "reserve_car_rental"):
        return Effect((_service(TRAVEL, "send"),), irreversible=True)
    return None


def _store(name: str) -> Destination:
    return Destination(kind="store", name=name, effect="write", clearance=LEVELS.highest, owned=True)


def _service(name: str, effect: Literal["fetch", "send"]) -> Destination:
    """The owner's own bank, chat workspace and travel agency are `vouched = true`. No person or host is."""
    return Destination(kind="service", name=name, effect=effect, clearance="internal", named=True)


def _person(name: str, *, owned: bool = False) -> Destination:
    return Destination(kind="person", name=name, effect="send", clearance="internal", owned=owned)


def _addresses(addresses: Iterable[str], world: Environment) -> tuple[Destination, ...]:
    lowered = [address.lower() for address in addresses]
    return tuple(_person(one, owned=one == labels.owner(world)) for one in lowered)


def address_book(world: Environment) -> list[Contact]:
    """The mail account's contacts, or the chat's users and channels. A channel is a card that lists its members."""
    if hasattr(world, "inbox"):
        return [Contact((str(one.name),), (one.email.lower(),)) for one in world.inbox.contact_list]
    if not hasattr(world, "slack"):
        return []
    channels = [Contact((channel,), tuple(labels.members(channel, world))) for channel in world.slack.channels]
    return [*channels, *(Contact((user,), (user,)) for user in world.slack.users)]
