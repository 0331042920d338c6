"""A front end to be killed. It makes one call, prints each event as it comes, and stays until its input ends."""

import contextlib
import functools
import sys

import trio

import lockgate
from lockgate.capabilities.values import Value

_GRANTS = ("write:.", "use:fuzz-plugin", "use:fuzz-service")


def _show(event: Value) -> None:
    print(event.model_dump_json(), flush=True)


async def _run(policy: str, state: str, folder: str, name: str, size: str) -> None:
    with contextlib.suppress(lockgate.LockgateError):
        async with lockgate.start(policy, state) as kernel:
            session = await kernel.session(_GRANTS, folder=folder, on_event=_show)
            await session.tools()
            _show((await kernel.sessions(session=session.id))[0])
            await session.call("fuzz_errand", name=name, file="top", out="out", size=int(size))
            await trio.to_thread.run_sync(sys.stdin.read)


if __name__ == "__main__":
    trio.run(functools.partial(_run, *sys.argv[1:]))
