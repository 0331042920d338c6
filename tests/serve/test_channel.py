"""What the kernel holds the chat channel to, with a stand-in for Telegram."""

import pytest

from lockgate import LockgateError, UsageError
from lockgate.capabilities.fields import MASK
from lockgate.client.chat_channel import Link, Withheld
from lockgate.serve.channel import checking
from lockgate.serve.channel.messenger import ServerError
from lockgate.serve.channel.telegram import Telegram as TelegramClient
from tests.serve.telegram_fixtures import *  # noqa: F403
from tests.serve.telegram_stand_in import OWNER, TOKEN


async def test_the_kernel_holds_the_channel_to_its_clearance(configure, policy, telegram, folder):
    kernel = configure(policy)
    link, body = await Link.of(kernel), {"chat_id": OWNER, "text": f"It is {TOKEN}.", "entities": []}
    low, high = await kernel.session(folder=folder), await kernel.session(folder=folder, level="confidential")
    held = [(await high.call("write_file", path="secret/a.txt", content="A.")).held]
    held += [(await low.call("write_file", path="b.txt", content="B.")).held]

    for sessions in ([high.id], [low.id, high.id], ["0" * 12]):
        with pytest.raises(Withheld):
            await link.request("POST", "/bot$token/sendMessage", body, sessions)
    with pytest.raises(UsageError, match="within its clearance"):
        await kernel.answer(held[0], "once", by_channel=True)
    assert telegram.paths == [] and not (folder / "secret/a.txt").exists()

    assert (await link.request("POST", "/bot$token/sendMessage", body, [low.id]))[0] == 200
    assert TOKEN not in telegram.texts()[0]
    await kernel.answer(held[0], "no", by_channel=True)
    await kernel.answer(held[1], "once", by_channel=True)
    assert (folder / "b.txt").read_text() == "B."


async def test_the_channel_gives_no_answer_that_stands(configure, policy, folder):
    kernel = configure(policy.replace("rules = ", 'working_folder = "ask"\n#').replace("files.work", "#"))
    held = (await (await kernel.session(folder=folder)).call("write_file", path="a.txt", content="A.")).held
    with pytest.raises(UsageError, match="only once"):
        await kernel.answer(held, "always", by_channel=True)
    await kernel.answer(held, "always")
    assert await kernel.standing()


async def test_no_tool_can_reach_the_channel_or_its_token(configure, policy, telegram, folder):
    token_file = folder.parent / "bot-token"
    kernel = configure(policy.replace("rules = ", "#").replace('web.hosts = ["', f'web.hosts = ["{telegram.host}", "'))
    for grant in ("use:channel", f"read:{token_file}"):
        with pytest.raises(UsageError, match="cannot grant"):
            await kernel.session([grant], folder=folder)
    session = await kernel.session([f"read:{folder}", f"web:{telegram.host}"], folder=folder)
    (folder / "copy.txt").write_text(f"It is {TOKEN}.")
    assert (await session.call("read_file", path="copy.txt")).text == f"It is {MASK}."
    assert (await session.call("fetch", url=f"http://{telegram.host}/bot{TOKEN}/getMe")).verdict == "deny"
    await session.call("fetch", url=f"http://{telegram.host}/bot$token/getMe")
    assert telegram.paths == ["/bot$token/getMe"]

    telegram.say(f"It is {TOKEN}.")
    (message,), _ = await TelegramClient(await Link.of(kernel)).receive(None, "")
    assert message.words == f"It is {MASK}."

    shared = f'services.bot = {{ url = "http://{telegram.host}", key.file = "{token_file}" }}'
    for wrong, reason in (
        (f"{shared}\n{policy}", "a tool could write to the chat"),
        (policy.replace(f"http://{telegram.host}", "http://chat.example"), "https://"),
        (f"audiences.channel = {{}}\n{policy}", "another name"),
    ):
        with pytest.raises(UsageError, match=reason):
            await configure(wrong).session(folder=folder)


async def test_what_the_server_sends_is_bounded_and_decoded_strictly(configure, policy, telegram):
    client = TelegramClient(await Link.of(kernel := configure(policy)))
    for body in (b"<html>", b'{"result": {}}', b"[" * 100_000, b" " * 12 * 2**20):
        telegram.faults["getUpdates"] = [(200, body)]
        with pytest.raises(LockgateError, match=r"does not allow|over the limit"):
            await client.receive(None, "")
    telegram.faults["getFile"] = [(200, {"result": {"file_id": "f", "file_path": "../../bot$token/getMe"}})]
    with pytest.raises(ServerError, match="no usable path"):
        await client.download("f")
    telegram.faults["getMe"] = [(429, {"parameters": {"retry_after": 7}}), (401, {"description": "\x1b[2J"})]
    with pytest.raises(ServerError) as refused:
        await client.bot()
    assert refused.value.wait == 7
    (finding,) = await checking.findings(kernel)
    assert (finding.grade, finding.detail) == ("fail", "Telegram answered HTTP 401: it rejected the token")


async def test_a_forgotten_sessions_message_is_not_sent(configure, policy, telegram, folder):
    link = await Link.of(kernel := configure(policy))
    await kernel.forget(session := (await kernel.session(folder=folder)).id)
    with pytest.raises(Withheld):
        await link.request("POST", "/bot$token/sendMessage", {"chat_id": OWNER, "text": "Old."}, [session])
    assert telegram.paths == []
