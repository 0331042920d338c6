"""The tool SDK. The model names a thing, and the tool receives a handle to that thing alone.

Nothing here is trusted: it runs in the worker, beside the tool's own code. The kernel checks every
request, so the SDK only has to make the honest ones read like local calls.
"""

import importlib
from typing import TYPE_CHECKING

from lockgate.workers.declare import tool
from lockgate.workers.errors import Denied, NotText, ToolError
from lockgate.workers.files import Entry, Folder, Listing, ReadableFile, Walk, WritableFile
from lockgate.workers.results import Image, Item
from lockgate.workers.screens import is_security_message
from lockgate.workers.screens.declare import Drop, screen
from lockgate.workers.text import as_text, encoding_of
from lockgate.workers.web import Response, Service, Url

if TYPE_CHECKING:
    from lockgate.workers.calendars import ReadableCalendar, ReadableEvent, WritableCalendar, WritableEvent
    from lockgate.workers.contacts import Contact, Contacts
    from lockgate.workers.mail import Attachment, Drafts, Mailbox, Message, MovableMessage, Outbox, RawMail, ReplyTo
    from lockgate.workers.memory import Memory, WritableMemory
    from lockgate.workers.recipients import Recipients
    from lockgate.workers.shell import Command

# By module. Few tools need these, so each is imported when it is first asked for.
_LATER = {
    "calendars": ("ReadableCalendar", "ReadableEvent", "WritableCalendar", "WritableEvent"),
    "contacts": ("Contact", "Contacts"),
    "mail": ("Attachment", "Drafts", "Mailbox", "Message", "MovableMessage", "Outbox", "RawMail", "ReplyTo"),
    "memory": ("Memory", "WritableMemory"),
    "recipients": ("Recipients",),
    "shell": ("Command",),
}

__all__ = [
    "Attachment",
    "Command",
    "Contact",
    "Contacts",
    "Denied",
    "Drafts",
    "Drop",
    "Entry",
    "Folder",
    "Image",
    "Item",
    "Listing",
    "Mailbox",
    "Memory",
    "Message",
    "MovableMessage",
    "NotText",
    "Outbox",
    "RawMail",
    "ReadableCalendar",
    "ReadableEvent",
    "ReadableFile",
    "Recipients",
    "ReplyTo",
    "Response",
    "Service",
    "ToolError",
    "Url",
    "Walk",
    "WritableCalendar",
    "WritableEvent",
    "WritableFile",
    "WritableMemory",
    "as_text",
    "encoding_of",
    "is_security_message",
    "screen",
    "tool",
]

if not TYPE_CHECKING:  # A checker would take any misspelt name for one of these.

    def __getattr__(name: str) -> object:
        for module, names in _LATER.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
