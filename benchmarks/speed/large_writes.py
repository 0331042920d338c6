"""How far the kernel's memory grows while a large file is edited, and while a large attachment is sent."""

import email
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable

import psutil

import lockgate
from benchmarks.speed import processes
from benchmarks.speed.figures import MB, Line, memory, timing
from benchmarks.speed.sampling import expect
from benchmarks.speed.scene import Scene
from lockgate.cli.stories.post_office import post_office
from lockgate.client.session import Session

MOST_GROWTH = memory(30 * MB)


async def edit(scene: Scene) -> AsyncIterator[Line]:
    text = "a line of the file, fifty bytes long with its end\n" * (50 * MB // 50)
    (scene.work / "small.txt").write_text("before")
    (scene.work / "large.txt").write_text(f"{text}before")

    async def change(session: Session, name: str) -> None:
        result = await session.call("edit_file", path=name, old="before", new="after")
        expect(result.text, f"Replaced 1 occurrence in {name}.")

    lines = await _measure(scene, "", "Editing a 50 MB file", change, "txt")
    expect((scene.work / "large.txt").read_text() == f"{text}after", True)
    for line in lines:
        yield line


async def attach(scene: Scene) -> AsyncIterator[Line]:
    (scene.work / "small.bin").write_bytes(os.urandom(100))
    (scene.work / "large.bin").write_bytes(data := os.urandom(25 * MB))
    with post_office(()) as (_, smtp):

        async def send(session: Session, name: str) -> None:
            smtp.delivered.clear()
            result = await session.call("send_mail", to=["me@example.com"], subject="", body=name, attachments=[name])
            expect(result.error and result.text, False)

        account = f'mail.home = {{ address = "me@example.com", smtp = "smtp://me@{smtp.host}" }}'
        lines = await _measure(scene, account, "Sending a 25 MB attachment", send, "bin")
    *_, attachment = email.message_from_bytes(smtp.delivered).walk()
    expect(attachment.get_payload(decode=True) == data, True)
    for line in lines:
        yield line


async def _measure(
    scene: Scene, policy: str, work: str, do: Callable[[Session, str], Awaitable[None]], suffix: str
) -> list[Line]:
    """The same work is first done on a small file, so that only the size counts."""
    policy_file = scene.policy(scene.idle_model, plugin=False, more=policy)
    async with lockgate.start(policy_file, scene.root / "state") as kernel:
        session = await kernel.session(folder=scene.work)
        await do(session, f"small.{suffix}")
        before, began = psutil.Process(kernel.pid).memory_info().rss, time.perf_counter()
        await do(session, f"large.{suffix}")
        seconds, growth = time.perf_counter() - began, processes.peak_memory(kernel.pid) - before
    return [Line(work, timing([seconds])), Line("The kernel's growth in that", memory(growth), under=MOST_GROWTH)]
