"""What the tests of both chat services share: a policy with a channel, and an owner who reads the chat."""

import contextlib
import re
import threading

import trio

from lockgate.serve.channel import chat, listening, service
from lockgate.serve.process import open_serve
from lockgate.testing import Call, Turn


def hurry(monkeypatch):
    monkeypatch.setattr(listening, "SECONDS_TO_SETTLE", 0.1)
    monkeypatch.setattr(chat, "SHORTEST_PAUSE", 0.05)
    monkeypatch.setattr(service, "SECONDS_BETWEEN_LOOKS", 0.05)
    monkeypatch.setattr(chat, "BUSY_SECONDS", 0.3)
    monkeypatch.setattr(chat, "IDLE_SECONDS", 0.3)


def policy(api, url, token, route, site, folder):
    """Each fetch from `site` is held, and the folder `secret` is above the channel's clearance."""
    (token_file := folder.parent / "bot-token").write_text(token)
    (folder / "secret").mkdir(exist_ok=True)
    (folder / "secret/pay.txt").write_text("Ann earns 91,000.")
    return f"""
        judge.enabled = false
        web.hosts = ["{site.host}"]
        rules = [{{ verdict = "ask", tool = ["fetch", "write_file"] }}]
        files.work = {{ path = "{folder}", access = "write" }}
        files.secret = {{ path = "{folder}/secret", access = "write", label.level = "confidential" }}
        channel = {{ api = "{api}", url = "{url}", token.file = "{token_file}", folder = "{folder}" }}
        {route}
    """


class Agent:
    """A scripted model's script. It makes the calls that the test has set, a turn for each, and then answers.

    An event among them is waited for.
    """

    def __init__(self):
        self.will("Done.")

    def will(self, answer, *calls):
        self._answer, self._turns = answer, [Turn(calls=[Call(*one)]) if type(one) is tuple else one for one in calls]

    def __call__(self, request):
        if self._turns and isinstance(self._turns[0], threading.Event):
            self._turns.pop(0).wait(60)
        return self._turns.pop(0) if self._turns else self._answer


class Owner:
    def __init__(self, texts, policy_file, state):
        self.texts, self.log = texts, []
        self._read, self._places = set(), (str(policy_file), str(state))

    @contextlib.asynccontextmanager
    async def serving(self):
        async with open_serve(*self._places, self.log.append) as host:
            yield await host.kernel()

    async def reads(self, wanted):
        """Waits for a message of the bot's that holds this, and has not been read."""

        def unread():
            return [(at, text) for at, text in enumerate(self.texts()) if wanted in text and at not in self._read]

        await self.until(unread)
        at, text = unread()[0]
        self._read.add(at)
        return text

    async def prompt(self, wanted="Lockgate asks"):
        text = await self.reads(wanted)
        return text, re.findall(r"“no (\d+)”", text)[-1]

    async def until(self, condition):
        with trio.move_on_after(60):
            while not condition():
                await trio.sleep(0.05)
            return
        raise AssertionError(f"it never came: {self.texts()} {self.log}")
