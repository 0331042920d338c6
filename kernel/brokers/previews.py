"""Stops a write that adds a remote address which a preview would load, until the person has seen that address.

After a private read such an address could carry data out as soon as the file is opened. Content is never changed:
the write is made exactly or refused, and `calls/perform.py` turns the refusal into a prompt.
"""

import codecs
import os

import trio

from lockgate.capabilities.loads import Syntax, TooTangled, remote_loads
from lockgate.kernel.calls.permits import Call, Permit
from lockgate.kernel.calls.remote_loads import RULE, RemoteLoads
from lockgate.kernel.calls.survey import shown_path
from lockgate.kernel.errors import Refuse
from lockgate.kernel.runs.release import known_link

MAX_SHOWN = 100_000
"""Characters of addresses in one prompt."""
PREVIEWED: dict[str, Syntax] = {
    **dict.fromkeys((".md", ".markdown", ".mdown", ".mkd", ".mdx", ".rmd", ".qmd"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml", ".xht", ".shtml", ".svg"), "html"),
    ".css": "css",
}


async def check_file(call: Call, permit: Permit, path: str, data: bytes, before: bytes) -> None:
    if syntax := PREVIEWED.get("." + os.path.basename(path).rpartition(".")[2].lower()):
        # A session could first write an address as text, and then make an image of it.
        by_person = call.context.kernel.store.file_labels.get(path) is None
        name = shown_path(path, permit.grant.folder)
        await _check(call, permit, name, syntax, data, before, by_person=by_person)


async def check_mail(call: Call, permit: Permit, body: str) -> None:
    """It goes as plain text, which some programs show as Markdown."""
    await _check(call, permit, "the mail", "markdown", body.encode(), b"", by_person=False)


async def _check(
    call: Call, permit: Permit, name: str, syntax: Syntax, data: bytes, before: bytes, *, by_person: bool
) -> None:
    def added() -> tuple[str, ...]:
        if not (loads := remote_loads(_text(data), syntax)):
            return ()
        old = _text(before)
        loaded = set(remote_loads(old, syntax))
        new = {one: known(one, old) for one in loads if one not in loaded}
        # The known ones are listed too, last: what this run has read is forgotten by the time a held call is answered.
        return () if all(new.values()) else tuple(sorted(new, key=new.__getitem__))

    def known(address: str, old: str) -> bool:
        trio.from_thread.check_cancelled()
        return (by_person and address in old) or known_link(call.context, address)

    if not permit.grant.policy.levels.private(permit.label):
        return
    try:
        # Off the event loop, since the tool chooses how long this takes.
        addresses = await trio.to_thread.run_sync(added, abandon_on_cancel=True)
    except TooTangled:
        raise call.stop(RULE, f"The markup of {name} is too tangled to tell what it would load.", name) from None
    if set(addresses) <= set(call.approved_loads):
        return
    if sum(map(len, addresses)) > MAX_SHOWN:
        raise call.stop(RULE, f"This adds more remote addresses to {name} than a prompt can show.", name)
    call.stopped_loads = RemoteLoads(name, addresses)
    raise Refuse("denied", call.stopped_loads.reason)


def _text(data: bytes) -> str:
    """Without a byte-order mark, NULs may be those of UTF-16, or may be there to make UTF-8 pass for it."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace").replace("\0", "")
    text = data.decode("utf-8-sig", "replace")
    return f"{text}\n\n" + text.replace("\0", "") if "\0" in text else text
