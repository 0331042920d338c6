"""Turns what a tool returns into a report that fits one frame, with no item's label lost on the way."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Final, Literal, NoReturn

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from lockgate.capabilities import requests
from lockgate.capabilities.frames import ProtocolError, encode, holds_more_values
from lockgate.capabilities.relayed import MAX_IMAGE_BYTES, MAX_IMAGES, images_fit
from lockgate.capabilities.requests import MAX_ITEMS, MAX_RESULT, MAX_VALUES, Returned
from lockgate.capabilities.values import first_fault
from lockgate.workers.errors import ToolError, well_formed
from lockgate.workers.screens import has_security_wording

_Screening = Literal["never", "mail", "any"]

_SHORTEST_MESSAGE = 7
"""A word of three characters and a code of four."""


class Image:
    """A picture for the model: PNG, JPEG, GIF or WebP. Return it alone, or among an `Item`'s `images`."""

    def __init__(self, data: bytes, media_type: str) -> None:
        try:
            requests.Image.model_validate({"data": data, "media_type": media_type})
        except ValidationError as error:
            raise ToolError(f"That cannot be shown as an image ({first_fault(error)}).") from None
        self.data: Final = data
        self.media_type: Final = media_type


class Item:
    """One part of a result, labelled by itself. `level` and `topics` can only raise the kernel's label.

    Not a dataclass: one nested in other data would be turned into JSON, and its label dropped unnoticed.
    """

    def __init__(
        self,
        text: str,
        *,
        level: str | None = None,
        topics: Iterable[str] = (),
        readers: Iterable[str] | None = None,
        authors: Iterable[str] = (),
        images: Iterable[Image] = (),
    ) -> None:
        if not isinstance(text, str):
            raise TypeError(f"an Item's text must be a str, not {type(text).__name__}")
        self.text: Final = text
        self.level: Final = level
        self.topics: Final = _names(topics)
        self.readers: Final = None if readers is None else _names(readers)
        self.authors: Final = _names(authors)
        self.images: Final = tuple(images)

    @staticmethod
    def dropped() -> "Item":
        """Stands in a list for an account-security message that the tool left out, so that it is counted."""
        return _Dropped("")


class _Dropped(Item):
    pass


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(well_formed, [names] if isinstance(names, str) else names))


def returned(value: object, screening: _Screening = "never") -> Returned:
    value = list(islice(value, MAX_RESULT)) if isinstance(value, Iterator) else value
    items, dropped = _screened(value, screening)
    texts = [well_formed(item.text) for item in items]
    try:
        report = Returned(items=tuple(map(_on_the_wire, items, texts)), dropped=dropped)
        if holds_more_values(encode(report), MAX_VALUES):
            raise ProtocolError(f"its items and their labels hold more than {MAX_VALUES:,} values")
    except ValidationError as error:
        raise ToolError(f"The tool gave an Item a bad label ({first_fault(error)}).") from None
    except ProtocolError as error:
        raise ToolError(f"The result is too large: {error}. Ask for less.") from None
    return report


def _screened(value: object, screening: _Screening) -> tuple[list[Item], int]:
    """The items to report, and how many messages were left out."""
    if isinstance(value, list | tuple) and not (value and all(isinstance(one, Item) for one in value)):
        rest = [one for one in value if not isinstance(one, _Dropped)]
        items = _items(rest)
        _refuse_oversize(items)
        if screening == "any":
            rest = [one for one in rest if not _must_drop(one if isinstance(one, str) else _as_json(one), screening)]
            items = _items(rest)
        return items, len(value) - len(rest)
    given = _items(value)
    items = [item for item in given if not isinstance(item, _Dropped)]
    _refuse_oversize(items)
    items = [item for item in items if not _must_drop(item.text, screening)]
    return items, len(given) - len(items)


def _must_drop(text: str, screening: _Screening) -> bool:
    if screening == "never" or len(text) < _SHORTEST_MESSAGE:
        return False
    if screening == "mail":
        from lockgate.workers.screens.readable import is_mail

        return is_mail(text) and has_security_wording(text)
    return has_security_wording(text)


def _refuse_oversize(items: list[Item]) -> None:
    if len(items) > MAX_ITEMS:
        raise ToolError(f"The result has {len(items):,} items; the limit is {MAX_ITEMS:,}. Ask for fewer.")
    if (size := sum(len(well_formed(item.text)) for item in items)) > MAX_RESULT:
        raise ToolError(f"The result has {size:,} characters; the limit is {MAX_RESULT:,}. Ask for less.")
    if not images_fit([image for item in items for image in _images(item)]):
        raise ToolError(f"A result may have {MAX_IMAGES} images, of {MAX_IMAGE_BYTES:,} bytes in all. Ask for fewer.")


def _items(value: object) -> list[Item]:
    match value:
        case None:
            return [Item("Done.")]
        case str():
            return [Item(value)]
        case Image():
            return [Item("", images=[value])]
        case Item():
            return [value]
        case list() | tuple() if value and all(isinstance(one, Item) for one in value):
            return list(value)
        case _:
            return [Item(_as_json(value))]


def _as_json(value: object) -> str:
    try:
        return json.dumps(to_jsonable_python(value, fallback=_unknown), ensure_ascii=False)
    except ValueError as error:
        raise ToolError(f"The tool's result cannot be written as JSON: {error}") from None


def _unknown(value: object) -> NoReturn:
    if isinstance(value, Item):
        raise ToolError("The tool returned an Item among other data. It must return Items alone.")
    raise ToolError(f"The tool's result holds a value of type {type(value).__name__}, which has no JSON form.")


def _images(item: Item) -> tuple[requests.Image, ...]:
    return tuple(requests.Image.model_validate(vars(image)) for image in item.images)


def _on_the_wire(item: Item, text: str) -> requests.Item:
    return requests.Item(
        text=text,
        level=item.level,
        topics=item.topics,
        readers=item.readers,
        authors=item.authors,
        images=_images(item),
    )
