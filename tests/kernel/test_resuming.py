"""A task goes on after its held call is answered. A scripted model stands in for the agent."""

import threading

import pytest
import trio

import lockgate
from lockgate.capabilities.commands import Answer
from lockgate.capabilities.values import Value
from lockgate.testing import Call, Turn

ASKING = 'judge.enabled = false\nrules = [{ verdict = "ask", tool = "fetch" }]\n'
LOOK = Turn(calls=[Call("list_files")])


def fetch(url):
    return Turn(calls=[Call("fetch", {"url": url})])


@pytest.fixture
def page(site):
    return site.serve("/a", "It opens at nine.")


@pytest.fixture
def task(open_session, model, _shared):
    """Opens a session in which each fetch is held. `.agent` is its model."""

    async def task(script, policy=ASKING, **options):
        agent = model(script)
        session = await open_session(policy + agent.route(clearance="confidential"), **options)
        session.agent, session.kernel = agent, _shared
        return session

    return task


async def rows(session, kind):
    return [entry async for entry in session.kernel.ledger(session.id, kind=kind, detail=True)]


async def held_by(session):
    return [ask for ask in await session.kernel.held() if ask.task == session.id]


@pytest.mark.parametrize(("choice", "told", "paths"), [("once", "It opens at nine.", ["/a"]), ("no", "refused it", [])])
async def test_a_job_goes_on_with_the_result_or_the_refusal(task, site, page, choice, told, paths):
    session, ended = await task([fetch(page), "Waiting.", "Finished."], job=f"brief-{choice}"), []
    (id,) = (await session.run("When does it open?")).held
    await session.kernel.answer(id[:8], choice, on_resumed=ended.append)

    assert [(one.status, one.answer) for one in ended] == [("done", "Finished.")]
    assert told in session.agent.requests[-1].text and site.paths == paths
    (report,) = await rows(session, "report")
    assert (report.detail["resumed"], report.detail["outcome"]["answer"]) == (True, "Finished.")
    with pytest.raises(lockgate.UsageError, match="already been answered"):
        await session.kernel.answer(id, "once")


async def test_another_task_goes_on_only_if_asked_and_otherwise_hears_once_at_its_next_turn(task, page):
    session = await task([fetch(page), "Waiting.", "Nine.", "Bye."])
    await session.kernel.answer((await session.run("When does it open?")).held[0], "once")
    assert len(session.agent.requests) == 2
    for message in ("Well?", "Thanks"):
        await session.run(message)
        assert session.agent.requests[-1].text.count("It opens at nine.") == 1


async def test_one_id_names_the_call_from_held_to_performed(task, page):
    session = await task([fetch(page), "Waiting."])
    outcome = await session.run("When does it open?")
    ((id,), (stopped,)) = outcome.held, outcome.stopped
    assert (stopped.call, (await session.kernel.answer(id, "once")).call) == (id, id)
    decided = [(one.row.facts["call"], one.row.facts["verdict"]) for one in await rows(session, "decision")]
    assert decided == [(id, "ask"), (id, "allow")]
    assert await session.kernel.explain(id)


@pytest.mark.parametrize("next_turn", ["an answer", "a call"])
async def test_another_process_answers_while_the_run_is_going(start, model, site, page, folder, next_turn):
    thinking, answered = threading.Event(), threading.Event()

    def think(request):
        thinking.set()
        assert answered.wait(60)
        return "Waiting." if next_turn == "an answer" else LOOK

    agent = model([fetch(page), think, "Nine."])
    policy = f'{ASKING}web.hosts = ["{site.host}"]\nworking_folder = "read"\n{agent.route()}'
    kernel, other = await start(policy), await start(policy)
    session = await kernel.session(folder=folder, job="brief")

    async def answer():
        await trio.to_thread.run_sync(thinking.wait)
        assert await other.answer((await other.held())[0].id, "once") is None
        answered.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(answer)
        outcome = await session.run("When does it open?")
    assert (outcome.status, outcome.held, outcome.stopped, site.paths) == ("done", (), (), ["/a"])
    assert outcome.answer.endswith("Nine.") and agent.requests[-1].text.count("It opens at nine.") == 1


async def test_what_was_typed_vouches_again_when_the_task_goes_on_and_not_meanwhile(task, site, other_site, page):
    typed, never_typed = other_site.serve("/typed"), other_site.serve("/other")
    script = [LOOK, fetch(page), "Waiting.", fetch(typed), fetch(never_typed), "Finished."]
    session = await task(script, "judge.enabled = false\n")
    (id,) = (await session.run(f"Look around, then read {typed}")).held
    assert (await session.kernel.what_if("fetch", {"url": typed}, session=session.id)).decision.verdict == "ask"
    await session.kernel.answer(id, "once", resume=True)
    assert other_site.paths == ["/typed"]


async def test_a_refused_call_is_not_held_again_when_the_task_goes_on(task, site, page):
    session = await task([LOOK, fetch(page), "Waiting.", fetch(page), "Finished."], "judge.enabled = false\n")
    await session.kernel.answer((await session.run("Look around")).held[0], "no", resume=True)
    assert (await held_by(session), site.paths) == ([], [])


async def test_a_delegates_result_reaches_its_parent_with_its_label(task, folder):
    (folder / "pay").write_text("Ann earns 70000.")
    policy = f"""judge.enabled = false
        rules = [{{ verdict = "ask", tool = "read_file" }}]
        files.pay = {{ path = "{folder}/pay", label.level = "confidential" }}
    """
    delegate = Turn(calls=[Call("delegate", {"task": "Read it", "grants": [f"read:{folder}"]})])
    read = Turn(calls=[Call("read_file", {"path": "pay"})])
    session, ended = await task([delegate, read, "Held.", "Waiting.", "Finished."], policy), []
    first = await session.run("What does Ann earn?")
    (ask,) = await held_by(session)
    assert ask.session != session.id and first.label.level != "confidential"

    await session.kernel.answer(ask.id, "once", resume=True, on_resumed=ended.append)
    assert "70000" in session.agent.requests[-1].text
    assert (ended[0].answer, ended[0].label.level, ended[0].label.trusted) == ("Finished.", "confidential", False)
    assert (await rows(session, "label"))[-1].row.facts["label"]["level"] == "confidential"


async def test_a_jobs_repeat_replaces_its_waiting_call_and_no_other(task, site, page):
    async def hold(job, url):
        return (await (await task([fetch(url), "Waiting."], job=job)).run("Look it up")).held[0]

    old, different, others = await hold("daily", page), await hold("daily", page + "?b"), await hold("weekly", page)
    session = await task([fetch(page), "Waiting."], job="daily")
    (new,) = (await session.run("Look it up")).held
    assert {ask.id for ask in await session.kernel.held()} & {old, different, others, new} == {different, others, new}
    with pytest.raises(lockgate.UsageError, match="has replaced it"):
        await session.kernel.answer(old, "once")
    await session.kernel.answer(new, "once", resume=False)
    assert site.paths == ["/a"]


@pytest.mark.parametrize("front_end_checks", [True, False])
async def test_an_expired_call_cannot_be_approved(task, site, page, front_end_checks):
    session = await task([fetch(page), "Waiting.", "Sorry."], f'approvals.expire_after = "0.001s"\n{ASKING}')
    (id,) = (await session.run("When does it open?")).held
    with pytest.raises(lockgate.UsageError, match="has expired"):
        if front_end_checks:
            await session.kernel.answer(id, "once")
        await session.kernel._connection.collect(Answer(id=id, choice="once"), Value)
    assert (site.paths, await held_by(session)) == ([], [])
    assert [one.row.facts for one in await rows(session, "dropped")] == [{"call": id, "why": "expired"}]
    await session.run("Well?")
    assert "Nobody answered in time" in session.agent.requests[-1].text


async def test_an_approval_at_a_prompt_that_has_expired_is_not_called_a_refusal(task, site, page):
    session = await task([], f'approvals.expire_after = "0.001s"\n{ASKING}', on_ask=lambda ask: True)
    result = await session.call("fetch", url=page)
    assert (result.verdict, result.rule, site.paths) == ("deny", "expired", [])


async def test_a_task_that_cannot_go_on_is_reported_as_failed(task, open_session, model, site, page):
    session, ended = await task([fetch(page), "Waiting."], job="keyless"), []
    (id,) = (await session.run("When does it open?", deliver="channel")).held
    await open_session(ASKING + 'models.main = { api = "anthropic", model = "m", key.env = "NO_SUCH_KEY" }')
    await session.kernel.answer(id, "once", on_resumed=ended.append)

    assert (site.paths, ended[0].status, (await session.info()).status) == (["/a"], "failed", "failed")
    last = (await rows(session, "report"))[-1]
    assert last.row.facts["deliver"] == "channel" and "NO_SUCH_KEY" in last.detail["outcome"]["reason"]


async def test_a_long_report_is_read_whole(task):
    session = await task(["é" * 40_000])
    await session.run("Hum", deliver="dashboard")
    (report,) = await rows(session, "report")
    assert set(report.detail) == {"event", "id", "job", "resumed", "outcome"}
    assert report.detail["outcome"]["answer"] == "é" * 40_000


@pytest.mark.parametrize("second", ["once", "no"])
async def test_an_answer_that_is_left_for_a_run_is_not_overtaken_by_a_second(task, site, page, second):
    """`lockgate serve` runs jobs and takes answers in one kernel, where no lock keeps the two apart."""
    busy, answered = threading.Event(), threading.Event()
    slow = site.serve("/slow", lambda request: busy.set() or str(answered.wait(60)))
    policy = 'judge.enabled = false\nrules = [{ verdict = "ask", tool = "list_files" }]\n'
    session = await task([LOOK, fetch(slow), "Finished."], policy)

    async def answer():
        await trio.to_thread.run_sync(busy.wait)
        (ask,) = await held_by(session)
        try:
            assert await session.kernel.answer(ask.id, "once") is None
            with pytest.raises(lockgate.LockgateError, match="in use"):
                await session.kernel._connection.collect(Answer(id=ask.id, choice=second), Value)
        finally:
            answered.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(answer)
        outcome = await session.run(f"Look around, and read {slow}")
    assert (outcome.status, outcome.held) == ("done", ())
    assert session.agent.requests[-1].text.count("it has been run") == 1


@pytest.mark.parametrize(("last_turn", "told"), [(True, "in your last turn"), (False, "made in this session")])
async def test_the_agent_hears_once_of_an_undo(task, folder, last_turn, told):
    write = Turn(calls=[Call("write_file", {"path": "new.md", "content": "text"})])
    session = await task([write, "Wrote it.", "I see.", "Bye."], "", grants=[f"write:{folder}"])
    await session.run("Write it")
    for undone in (["removed"], []):
        assert [one.outcome for one in await session.kernel.undo(session.id, last_turn=last_turn)] == undone
    for message in ("Well?", "Thanks"):
        await session.run(message)
        text = session.agent.requests[-1].text
        assert text.count("The person has undone") == 1 and text.index(told) < text.index("Well?")


async def test_a_parent_hears_of_an_undo_of_its_delegates_work(task, folder):
    delegate = Turn(calls=[Call("delegate", {"task": "Write it", "grants": [f"write:{folder}"]})])
    write = Turn(calls=[Call("write_file", {"path": "new.md", "content": "text"})])
    session = await task([delegate, write, "Wrote it.", "It did.", "I see."], "", grants=[f"write:{folder}"])
    await session.run("Have it written")
    await session.kernel.undo()
    await session.run("Well?")
    assert "The person has undone" in session.agent.requests[-1].text


async def test_an_undo_that_took_nothing_back_is_not_told(task, folder):
    write = Turn(calls=[Call("write_file", {"path": "new.md", "content": "text"})])
    session = await task([write, "Wrote it.", "Still there."], "", grants=[f"write:{folder}"])
    await session.run("Write it")
    (folder / "new.md").write_text("The person's own.")
    assert [one.outcome for one in await session.kernel.undo(session.id)] == ["kept"]
    await session.run("Well?")
    assert "undone" not in session.agent.requests[-1].text
