"""Doctor tries what a first run would. Scripted models and a stand-in search service play the servers."""

import pytest

from lockgate.testing import Call, Fault, Turn

CALLS = Turn(calls=[Call("get_weather", {"city": "Paris"})])


async def findings(kernel, area):
    return {one.name: (one.grade, one.detail) for one in await kernel.doctor() if one.area == area}


async def test_each_route_is_asked_once_for_a_tool_call(configure, model):
    routes = {
        "sound": ("anthropic", CALLS, "ok", "made a tool call"),
        "chatty": ("openai", "It is sunny.", "note", "did not call the tool"),
        "unplaced": ("anthropic", Fault(400, "anthropic-workspace-id is required"), "fail", "ANTHROPIC_WORKSPACE_ID"),
        "cramped": ("openai", Turn("Hello.", input_tokens=4_096), "fail", "OLLAMA_CONTEXT_LENGTH=32000"),
    }
    servers = {name: model([move]) for name, (_, move, _, _) in routes.items()}
    kernel = configure(*(servers[name].route(name, api) for name, (api, *_) in routes.items()))
    before, found = await kernel.sessions(), await findings(kernel, "models")
    for name, (_, _, grade, words) in routes.items():
        assert found[name][0] == grade and words in found[name][1], found[name]
        assert [request.tools for request in servers[name].requests] == [["get_weather"]]
    assert await kernel.sessions() == before


@pytest.mark.parametrize(
    ("card", "answer", "grades"),
    [
        (
            "BEGIN:VCARD\nFN:Ann\nEMAIL:ann@example.com\nEND:VCARD\n",
            '{"results": [{"url": "https://a.example"}]}',
            "ok",
        ),
        (None, "<html>Sign in</html>", "fail"),
    ],
)
async def test_the_address_book_is_read_and_the_search_service_is_asked(
    configure, site, tmp_path, card, answer, grades
):
    if card:
        (tmp_path / "book.vcf").write_text(card)
    site.serve("/search", answer)
    kernel = configure(
        f'contacts.path = "{tmp_path}/book.vcf"\nsearch = {{ provider = "searxng", url = "http://{site.host}" }}'
    )
    found = [one for one in await kernel.doctor() if one.area in ("contacts", "search")]
    assert [one.grade for one in found] == [grades] * 2, found
    assert len(site.requests) == 1 and "ann@" not in repr(found)
