"""What a server's result holds, as items that each keep the classification which the server gave them."""

import base64
import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

from mcp import types

from lockgate.capabilities.mcp import CallMcp
from lockgate.capabilities.relayed import MAX_IMAGE_BYTES, MAX_IMAGES
from lockgate.capabilities.requests import Returned
from lockgate.workers.errors import ToolError
from lockgate.workers.results import Image, Item, returned

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF.{4}WEBP",
}
_NO_STRUCTURE = "[Its structured content is not shown, since {}.]"


def report_of(result: types.CallToolResult, order: CallMcp) -> Returned:
    """Structured content may repeat any block, so it goes only where each of them may."""
    items, screening = _items(result.content, result.meta), order.drop_security_messages
    report = returned(items or [_item("", None, result.meta)], screening)
    if result.structured_content is None or report.dropped or _repeats(result.structured_content, result.content):
        return report
    levels = {item.level for item in items} - {None}
    if len(levels) > 1:
        return returned([*items, Item(_NO_STRUCTURE.format("its parts are classified differently"))], screening)
    parts = items or [_item("", None, result.meta)]
    structured = Item(
        json.dumps(result.structured_content, ensure_ascii=False),
        level=next(iter(levels), None),
        readers=sorted(set.intersection(*(set(one.readers or ()) for one in parts))) or None,
        authors=_people(result.meta, "authors") or (),
    )
    try:
        return returned([*items, structured], screening)
    except ToolError:
        if not items:
            raise
        return returned([*items, Item(_NO_STRUCTURE.format("it is too large"))], screening)


def classification(meta: dict[str, Any] | None) -> str | None:
    """One that cannot be a level's name ranks above them all, as any unknown level does."""
    governance = (meta or {}).get("governance")
    named = governance.get("classification") if isinstance(governance, dict) else governance
    if named is None:
        return None
    return (
        named.strip()
        if isinstance(named, str) and re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", named.strip(), re.ASCII)
        else "unknown"
    )


def _people(meta: dict[str, Any] | None, role: str) -> list[str] | None:
    governance = (meta or {}).get("governance")
    stated = governance.get(role) if isinstance(governance, dict) else None
    if stated is not None and not (isinstance(stated, list) and all(isinstance(one, str) for one in stated)):
        raise ToolError(f"The server's result is not shown: its {role} should be a list of strings.")
    return stated


def _item(text: str, own: dict[str, Any] | None, whole: dict[str, Any] | None, images: Sequence[Image] = ()) -> Item:
    """A block's own readers take the place of the whole result's. The authors of both count."""
    readers = _people(own, "readers")
    return Item(
        text,
        level=classification(own),
        readers=_people(whole, "readers") if readers is None else readers,
        authors=[*(_people(own, "authors") or ()), *(_people(whole, "authors") or ())],
        images=images,
    )


def _items(blocks: list[types.ContentBlock], meta: dict[str, Any] | None) -> list[Item]:
    """An image that cannot be shown costs only itself."""
    items: list[Item] = []
    shown: list[Image] = []
    for block in blocks:
        images: list[Image] = []
        try:
            text, images = _shown(block)
            if len(both := [*shown, *images]) > MAX_IMAGES or sum(len(one.data) for one in both) > MAX_IMAGE_BYTES:
                text, images = "[An image, which is not shown: the result has too many.]", []
        except ToolError as fault:
            text = f"[An image, which is not shown: {fault}]"
        shown += images
        items.append(_item(text, block.meta, meta, images))
    return items


def _shown(block: types.ContentBlock) -> tuple[str, list[Image]]:
    match block:
        case types.TextContent():
            return block.text, []
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return resource.text, []
        case types.ResourceLink():
            return f"{block.name}: {block.uri}", []
        case types.ImageContent():
            return "[An image.]", [_image(block.data)]
        case types.EmbeddedResource(resource=types.BlobResourceContents(mime_type=str() as kind) as blob):
            if kind.startswith("image/"):
                return "[An image.]", [_image(blob.blob)]
    return f"[{block.type} content, which is not shown]", []


def _image(encoded: str) -> Image:
    """A provider refuses the whole request if an image is not of the type stated, so the bytes decide."""
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        raise ToolError("It is not Base64.") from None
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return Image(data, media_type)
    raise ToolError("It is not PNG, JPEG, GIF or WebP.")


def _repeats(structured: Any, blocks: list[types.ContentBlock]) -> bool:
    """Servers are told to repeat it as text, and the SDKs put what is not an object under a key of its own."""
    texts = [block.text for block in blocks if isinstance(block, types.TextContent)]
    values = [_parsed(text) for text in texts]
    whole = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in blocks]
    forms = [structured, *(structured.values() if isinstance(structured, dict) and len(structured) == 1 else ())]
    return bool(blocks) and any(form in (*texts, *values, texts or whole, values or whole, whole) for form in forms)


def _parsed(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
