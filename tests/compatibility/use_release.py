"""Uses Lockgate as a person would, and prints what it was told, as JSON. A release's Python runs this.

Only the public API may appear here, since every release has to run it.
"""

import asyncio
import json
import re
import sys
from pathlib import Path

import lockgate

COMMIT = "git add -A && git -c user.name=Agent -c user.email=agent@example.com commit -q -m agent"


async def succeed(session, tool, /, **arguments):
    result = await session.call(tool, **arguments)
    assert result.verdict == "allow" and not result.error, result
    return result


async def hold(session, tool, /, **arguments):
    result = await session.call(tool, **arguments)
    assert result.held, result
    return result.held


async def use(kernel, home, site):
    async def having_read(folder="docs", name="plan.md"):
        session = await kernel.session(folder=home / folder)
        await succeed(session, "read_file", path=str(home / "docs" / name))
        return session

    told = {"kernel": Path(f"/proc/{kernel.pid}/cmdline").read_text().split("\0")[0]}
    told["worker"] = (await succeed(await kernel.session(folder=home), "origin")).text

    talk = await kernel.session(["read:."], folder=home / "docs")
    assert (await talk.run("When is the launch?")).status == "done"
    told["talk"] = talk.id

    await succeed(await having_read(), "remember", text="The dentist is on Friday.")

    await kernel.relabel(home / "docs/pay.md", level="confidential", topics=["hr"])
    await succeed(await having_read(name="pay.md"), "write_file", path=str(home / "out/pay-summary.md"), content="Up.")

    writer = await kernel.session(["write:."], folder=home / "drafts")
    await succeed(writer, "write_file", path="letter.md", content="The agent's letter.\n")
    await succeed(writer, "write_file", path="new/extra.md", content="Extra.\n")
    told["writer"] = writer.id

    coder = await kernel.session(["write:.", "use:shell"], folder=home / "repository")
    await succeed(coder, "shell", command=f"echo agent > a.txt && echo b > b.txt && rm c.txt && {COMMIT}")
    told["coder"] = coder.id

    filer = await kernel.session(["use:home"], folder=home)
    ids = re.findall(r"(?m)^Id: (\S+)$", (await succeed(filer, "list_mail")).text)
    await succeed(filer, "flag_mail", ids=ids, mark="flagged")
    await succeed(filer, "trash_mail", ids=ids)
    await succeed(filer, "draft_mail", to="ann@example.com", subject="Drafted", body="Soon")
    told["filer"] = filer.id

    told["held"] = await hold(await having_read(), "fetch", url=f"{site['held']}/page")
    await kernel.answer(await hold(await having_read(), "fetch", url=f"{site['always']}/page"), "always")
    await kernel.answer(await hold(await having_read("asking"), "write_file", path="a.md", content="One."), "always")
    told["standing"] = [one.id for one in await kernel.standing()]

    (report,) = await kernel.pins("stand-in")
    await kernel.pin("stand-in", report.digest)

    forgotten = await having_read()
    await kernel.forget(forgotten.id)
    told["sessions"] = {
        one.session: [one.status, one.task, one.label.level, one.forgotten] for one in await kernel.sessions()
    }
    return told


async def main(home, site):
    async with lockgate.start(home / "policy.toml", home / "state") as kernel:
        print(json.dumps(await use(kernel, home, site)))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), json.loads(sys.argv[2])))
