"""A remote image in a note would send its URL out as soon as the owner previewed the note."""

import json

import trio

from lockgate.capabilities.inert import inert_images
from lockgate.kernel.calls.permits import Call, Permit
from lockgate.kernel.runs.release import known_link

PREVIEWED = (".md", ".markdown", ".mdx", ".html", ".htm")


async def check_loads(call: Call, permit: Permit, path: str, data: bytes, before: bytes) -> bytes:
    if not path.lower().endswith(PREVIEWED) or not permit.grant.policy.levels.private(permit.label):
        return data
    # Off the event loop, since the tool chooses how long this takes.
    return await trio.to_thread.run_sync(_without_beacons, call, data, before, abandon_on_cancel=True)


def _without_beacons(call: Call, data: bytes, before: bytes) -> bytes:
    encoding = json.detect_encoding(data)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    text, old = data.decode(encoding, errors), before.decode(json.detect_encoding(before), "replace")

    def known(link: str) -> bool:
        trio.from_thread.check_cancelled()
        return link in old or known_link(call.context, link)

    safe = inert_images(text, known)
    return data if safe == text else safe.encode(encoding, errors)
