"""A standing answer is for one destination, one effect and one tool."""

import pytest

CHOICES = ["session", "timed", "always", "mine"]


@pytest.mark.parametrize("choice", CHOICES)
def test_an_answer_about_a_mail_covers_no_other_way_to_that_person(gate, make, choice):
    session = gate(standing=[make.answer(make.person(), choice)]).read()
    assert {session.call(make.person(), tool=tool)[0] for tool in ("send_mail", "reply_mail")} == {"allow"}
    assert {session.call(make.person(), tool=tool)[0] for tool in ("create_event", "crm__invite", "")} == {"ask"}


@pytest.mark.parametrize("choice", CHOICES)
def test_an_answer_about_a_fetch_covers_no_send_by_the_same_tool(gate, make, choice):
    for fetch, send in ((make.page(), make.page(effect="send")), (make.service(), make.service(effect="send"))):
        session = gate(standing=[make.answer(fetch, choice, tool="mine")]).read()
        assert [session.call(one, tool="mine")[0] for one in (fetch, send)] == ["allow", "ask"]


def test_an_answer_about_sending_to_a_service_covers_that_tools_fetches_from_it(gate, make):
    session = gate(standing=[make.answer(make.service(effect="send"), tool="upload")]).read()
    assert [session.call(make.service(), tool=tool)[0] for tool in ("upload", "other")] == ["allow", "ask"]


def test_an_answer_about_one_change_to_a_store_covers_no_other(gate, make):
    memory = make.file(None).model_copy(update={"name": "memory"})
    session = gate("conservative", standing=[make.answer(memory, tool="remember")]).read()
    assert [session.call(memory, tool=tool)[0] for tool in ("remember", "forget")] == ["allow", "ask"]
