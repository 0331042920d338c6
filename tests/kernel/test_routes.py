"""A route's headers, its API and images, through the real kernel. Scripted models stand in for real ones."""

import io

import PIL.Image
import pytest

import lockgate
from lockgate.testing import Call, Turn

CAMERA = """
from lockgate.workers import Image, Item, tool

@tool
def photograph(level: str = "internal"):
    "Take a picture."
    return Item("A door.", level=level, images=[Image(bytes(range(256)) * 14_000, "image/png")] * 2)
"""


async def test_a_route_sends_its_headers_and_is_metered_on_the_responses_api(configure, model, folder):
    scripted = model([Turn("Hello.", thinking="Hmm.", input_tokens=70, cached_tokens=30, output_tokens=9)])
    kernel = configure(scripted.route(api="openai-responses") + 'headers = { OpenAI-Project = "proj_1" }')
    outcome = await (await kernel.session(folder=folder)).run("Hi")
    assert (outcome.answer, scripted.requests[0].headers["openai-project"]) == ("Hello.", "proj_1")
    assert (outcome.usage.input_tokens, outcome.usage.cached_tokens, outcome.usage.output_tokens) == (70, 30, 9)


async def test_with_no_policy_the_sdks_own_variables_count(model, folder, tmp_path, monkeypatch):
    scripted = model([lambda request: f"You sent {request.headers['x-gateway-key']}."])
    variables = {"BASE_URL": scripted.url, "AUTH_TOKEN": "a-token-of-some-length", "WORKSPACE_ID": "wrkspc_1"}
    for name, value in (variables | {"CUSTOM_HEADERS": "X-Team: blue\nX-Gateway-Key: another-secret-value"}).items():
        monkeypatch.setenv(f"ANTHROPIC_{name}", value)
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "none"))
    async with lockgate.start(None, tmp_path / "state") as kernel:
        outcome = await (await kernel.session(folder=folder)).run("Hi")
    sent = scripted.requests[0].headers
    assert (sent["anthropic-workspace-id"], sent["x-team"]) == ("wrkspc_1", "blue")
    assert sent["authorization"] == "Bearer a-token-of-some-length" and "secret-value" not in outcome.answer


@pytest.mark.parametrize(("level", "shown"), [("internal", 2), ("confidential", 0)])
async def test_an_image_is_labelled_like_any_result(configure, write_plugin, model, folder, level, shown):
    scripted, events = model([Turn(calls=[Call("photograph", {"level": level})]), "Done."]), []
    kernel = configure("judge.enabled = false", scripted.route(), write_plugin(CAMERA))
    outcome = await (await kernel.session(folder=folder, on_event=events.append)).run("Look")
    assert (outcome.answer, scripted.requests[1].images) == ("Done.", [bytes(range(256)) * 14_000] * shown)
    assert not any(event.images for event in events if event.event == "result")
    direct = await (await kernel.session(folder=folder)).call("photograph", level=level)
    assert (len(direct.images), direct.label.level) == (shown, "internal")


async def test_an_attached_scan_or_text_in_another_encoding_is_read_confined_and_labelled(configure, model, folder):
    scan, scripted = io.BytesIO(), model(["A blank page.", "Greetings."])
    PIL.Image.new("RGB", (300, 400), "grey").save(scan, "PDF")
    session = await configure(scripted.route()).session(folder=folder)
    with pytest.raises(lockgate.UsageError, match="binary"):
        await session.run("What is this?", attachment=bytes(range(256)))
    outcome = await session.run("What is this?", attachment=scan.getvalue())
    assert (len(scripted.requests[0].images), outcome.label.level, outcome.label.trusted) == (1, "internal", False)
    await session.run("And this?", attachment="Grüße".encode("utf-16"))
    assert "Grüße" in scripted.requests[1].text
