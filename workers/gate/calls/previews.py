"""Stops a write that adds a remote address which a preview would load, until the person has seen that address.

After a private read such an address could carry data out as soon as the file is opened. Content is never changed:
the write is made exactly or refused, and `calls/perform.py` turns the refusal into a prompt.
"""

import codecs
import os

import trio

from lockgate.capabilities.gating import PREVIEWED, Ruled, Writes
from lockgate.capabilities.loads import TooTangled, remote_loads
from lockgate.workers.gate.calls.remote_loads import RULE, RemoteLoads
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.runs.release import known_link

MAX_SHOWN = 100_000
"""Characters of addresses in one prompt."""


async def added_loads(
    context: Context, write: Writes, data: bytes, before: bytes, approved: tuple[str, ...]
) -> RemoteLoads | Ruled | None:
    """A mail goes as plain text, which some programs show as Markdown."""
    name, suffix = write.name, "." + os.path.basename(write.name).rpartition(".")[2].lower()
    syntax = "markdown" if write.form == "mail" else PREVIEWED.get(suffix)
    if syntax is None or not context.policy.levels.private(write.label):
        return None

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
        # A session could first write an address as text, and then make an image of it.
        return (write.by_person and address in old) or known_link(context, address)

    try:
        # Off the event loop, since the tool chooses how long this takes.
        addresses = await trio.to_thread.run_sync(added, abandon_on_cancel=True)
    except TooTangled:
        reason = f"The markup of {name} is too tangled to tell what it would load."
        return Ruled(verdict="deny", rule=RULE, reason=reason, target=name)
    if set(addresses) <= set(approved):
        return None
    if sum(map(len, addresses)) > MAX_SHOWN:
        reason = f"This adds more remote addresses to {name} than a prompt can show."
        return Ruled(verdict="deny", rule=RULE, reason=reason, target=name)
    return RemoteLoads(name, addresses)


def _text(data: bytes) -> str:
    """Without a byte-order mark, NULs may be those of UTF-16, or may be there to make UTF-8 pass for it."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace").replace("\0", "")
    text = data.decode("utf-8-sig", "replace")
    return f"{text}\n\n" + text.replace("\0", "") if "\0" in text else text
