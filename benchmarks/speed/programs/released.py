"""Makes calls through the Lockgate that runs it, and times them: a JSON line in for each, and a JSON line out.

Its arguments are the policy, the state, the session's folder and its grants. Its first line says that it is ready.
"""

import asyncio
import json
import sys
import time
from pathlib import Path

import lockgate


async def main() -> None:
    policy, state, folder = map(Path, sys.argv[1:4])
    requests = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(requests), sys.stdin)
    async with lockgate.start(policy, state) as kernel:
        session = await kernel.session(sys.argv[4:], folder=folder)
        print(json.dumps(lockgate.__file__), flush=True)
        async for line in requests:
            tool, written = json.loads(line)
            arguments = json.loads(written)
            began = time.perf_counter()
            result = await session.call(tool, **arguments)
            seconds = time.perf_counter() - began
            print(json.dumps([seconds, int(result.verdict != "allow" or result.error), result.text]), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
