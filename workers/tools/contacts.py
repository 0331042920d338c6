"""The bundled address book tool. It shows only what a contact already knows, so each may read their own item."""

import unicodedata
from typing import Annotated

from pydantic import Field

from lockgate.workers import Contact, Contacts, Item, ToolError, tool

MAX_FOUND = 20
_MAX_SHOWN = 32


@tool
def find_contact(
    query: Annotated[str, "Part of a name, nickname, address, organisation or job title.", Field(max_length=200)],
    book: Contacts,
) -> list[Item] | str:
    """Look up someone's mail addresses and phone numbers in the person's address book."""
    if not (words := _folded(query).split()):
        raise ToolError("Give part of a name or address to look for.")
    found = [contact for contact in book.all() if _matches(contact, words)]
    items = [_item(contact) for contact in found[:MAX_FOUND]]
    if len(found) > MAX_FOUND:
        items.append(Item(f"[{len(found) - MAX_FOUND:,} more match. Give more of the name.]"))
    return items or "No contact matches."


def _matches(contact: Contact, words: list[str]) -> bool:
    searched = (*contact.names, *contact.nicknames, *contact.addresses, *contact.organisations, *contact.titles)
    text = _folded(" ".join(searched))
    return all(word in text for word in words)


def _item(contact: Contact) -> Item:
    """A nickname is the owner's own word for them, so it is searched and never shown."""
    addresses = contact.addresses[:_MAX_SHOWN]
    fields = {"Name": contact.names[:1], "Mail": addresses, "Phone": contact.phones[:_MAX_SHOWN]}
    fields |= {"Organisation": contact.organisations[:_MAX_SHOWN], "Title": contact.titles[:_MAX_SHOWN]}
    text = "\n".join(f"{field}: {', '.join(values)}" for field, values in fields.items() if values)
    return Item(text, readers=addresses)


def _folded(text: str) -> str:
    """Without case or accents."""
    return "".join(one for one in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(one))
