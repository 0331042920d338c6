"""A connection that needs the person's answer asks when it is made."""

import pytest
import trio

from lockgate.kernel.stopwatch import Stopwatch
from tests.shell.test_network import CLEARED


@pytest.fixture
def sandbox():
    """The gate decides alike under every confinement."""
    return "landlock-2"


@pytest.fixture
def hosts(site, other_site):
    site.serve("/", "one ")
    other_site.serve("/", "two ")
    return f'hosts = ["{site.host}", "{other_site.host}"]'


async def test_each_host_is_asked_about_once_in_a_command(open_shell, hosts, site, other_site):
    asks = []
    run = await open_shell(hosts, on_ask=lambda ask: asks.append(ask) or site.host in ask.destinations[:1])
    assert not (await run("ls")).error and not asks
    twice = f"curl -s {site.url} & curl -sp {site.url} & wait; curl -s {other_site.url} {other_site.url} {site.url}"
    result = await run(twice)
    assert [ask.destinations[0] for ask in asks] == [site.host, other_site.host]
    assert len(site.requests) == 3 and not other_site.requests and result.held is None
    assert f"You refused this command's connection to {other_site.host}" in result.text
    await run(f"curl -s {site.url}")
    assert len(asks) == 3


async def test_another_front_end_can_answer_a_connection_that_waits(open_shell, kernel, hosts, site):
    async def answer_elsewhere(ask):
        assert not site.requests
        await kernel.answer(ask.id, "session")
        await trio.sleep_forever()

    run = await open_shell(hosts, on_ask=answer_elsewhere)
    assert (await run(f"curl -s {site.url}")).text.startswith("one")


async def test_a_command_that_gives_up_waiting_is_held(open_shell, kernel, hosts, site, folder):
    async def never(ask):
        (folder / "asked").touch()
        await trio.sleep_forever()

    run = await open_shell(hosts, on_ask=never)
    result = await run(f"curl -s {site.url} & until [ -e asked ]; do sleep 0.02; done")
    assert result.held in [one.id for one in await kernel.held()] and not site.requests


async def test_approvals_of_a_held_command_add_up(open_shell, kernel, hosts, site, other_site, folder):
    (folder / "too-large-to-undo").write_bytes(bytes(2_000_000))
    run = await open_shell(f"{hosts}\nundo_mb = 1")
    result = await run(f"date >> log; curl -sf {site.url} && curl -sf {other_site.url}")
    result = await kernel.answer(result.held, "once")
    assert result.verdict == "ask" and "set vouched = true" in result.text and not site.requests
    result = await kernel.answer(result.held, "once")
    assert result.verdict == "ask" and site.requests and not other_site.requests
    result = await kernel.answer(result.held, "once")
    assert result.text.startswith("one two") and result.held is None


async def test_an_approval_does_not_cover_what_the_folder_has_gained(open_shell, kernel, hosts, site, folder):
    run = await open_shell(hosts, f'{CLEARED}[hosts."{site.host}"]\nclearance = "confidential"')
    held = (await run(f"curl -s {site.url}")).held
    writer = await kernel.session(folder=folder, level="confidential")
    await writer.call("write_file", path="pay", content="figures")
    await run.session.call("read_file", path="pay")
    again = await kernel.answer(held, "once")
    assert again.verdict == "ask" and not site.requests


async def test_a_rule_that_orders_calls_to_a_host_still_holds(open_shell, hosts, site):
    rule = f'[[rules]]\nverdict = "deny"\ndestination = ["{site.host}"]\nafter = ["list_files"]'
    run = await open_shell(f'hosts = ["{site.host}"]', f'{rule}\n[hosts."{site.host}"]\nvouched = true')
    assert (await run(f"curl -s {site.url}")).text.startswith("one")
    await run.session.call("list_files")
    assert (await run(f"curl -s {site.url}")).verdict == "deny" and len(site.requests) == 1


async def test_a_time_limit_stands_still_while_the_person_is_asked(autojump_clock, monkeypatch):
    monkeypatch.setattr("lockgate.capabilities.clock.now", trio.current_time)
    stopwatch = Stopwatch()
    with stopwatch.move_on_after(10):
        await trio.sleep(4)
        with stopwatch.stopped():
            await trio.sleep(100)
        await trio.sleep_forever()
    assert (trio.current_time(), stopwatch.now()) == (110, 10)
