"""A policy whose channel is the stand-in for Telegram, and whose model is scripted."""

import contextlib
import json

import pytest

from lockgate.serve.channel import pairing
from tests.serve import phone
from tests.serve.telegram_stand_in import TOKEN, Telegram


@pytest.fixture
def telegram():
    with contextlib.closing(Telegram()) as server:
        yield server


@pytest.fixture
def agent(model):
    agent = phone.Agent()
    agent.model = model(agent)
    return agent


@pytest.fixture
def policy(telegram, agent, site, folder):
    route = agent.model.route(clearance="confidential")
    return phone.policy("telegram", f"http://{telegram.host}", TOKEN, route, site, folder)


@pytest.fixture
def owner(telegram, policy, policy_file, state, monkeypatch):
    phone.hurry(monkeypatch)
    policy_file.write_text(policy)
    return phone.Owner(telegram.texts, policy_file, state)


async def pair(kernel, telegram, owner):
    telegram.say((await pairing.offer(kernel, None)).code)
    await owner.reads("is paired")


def asked(agent):
    return json.dumps(agent.model.requests[-1].body["messages"])
