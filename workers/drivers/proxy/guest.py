"""What a guest finds at the proxy's own address: the three model APIs, and Lockgate's tools as an MCP server."""

import json

import h11
from pydantic import ValidationError

from lockgate.capabilities.fields import ModelApi
from lockgate.capabilities.frames import MAX_VALUES, holds_more_values
from lockgate.capabilities.proxying import AskAsGuest, McpMessage
from lockgate.capabilities.replies import Response
from lockgate.workers.channel import Refusal
from lockgate.workers.drivers.proxy.peers import Peer, ask

MAX_TO_MODEL, MAX_TO_TOOLS = 48 * 1024 * 1024, 2 * 1024 * 1024
_APIS: dict[str, ModelApi] = {
    "/v1/messages": "anthropic",
    "/v1/chat/completions": "openai",
    "/v1/responses": "openai-responses",
}
# Clients try again after a 5xx, and take a 401 or 403 for a lapsed sign-in.
_STATUSES = {"unreachable": 502, "rerouted": 503}


async def serve_guest(program: Peer, request: h11.Request, path: str) -> None:
    try:
        if request.method == b"POST" and path in _APIS:
            await _model(program, request, _APIS[path])
        elif request.method == b"POST" and path == "/mcp":
            await _tools(program)
        elif request.method == b"HEAD":
            await program.respond(200, [(b"content-length", b"0")])
        else:
            while await program.piece():
                pass
            await _error(program, 405 if path == "/mcp" else 404, f"only {', '.join(_APIS)} and /mcp are served")
    except Refusal as refusal:
        await _error(program, _STATUSES.get(refusal.cause, 400), str(refusal))


async def _model(program: Peer, request: h11.Request, api: ModelApi) -> None:
    await program.stage_body(MAX_TO_MODEL, "a request to a model")
    betas = b",".join(value for name, value in request.headers if name == b"anthropic-beta")
    try:
        order = AskAsGuest(api=api, betas=betas.decode("latin-1"))
    except ValidationError:
        raise Refusal("denied", "its anthropic-beta header is not a list of names") from None
    await program.relay(await ask(order, Response))


async def _tools(program: Peer) -> None:
    """It is written afresh, so that no escape in it hides a secret from the kernel."""
    body = b""
    while piece := await program.piece():
        if len(body := body + piece) > MAX_TO_TOOLS:
            raise Refusal("failed", f"a call may have at most {MAX_TO_TOOLS:,} bytes")
    try:
        text = json.dumps(json.loads(body), ensure_ascii=False).encode().decode()
    except (ValueError, RecursionError):
        raise Refusal("failed", "that is not JSON") from None
    if holds_more_values(body, MAX_VALUES // 2):
        raise Refusal("failed", f"a call may hold at most {MAX_VALUES // 2:,} values")
    answer = (await ask(McpMessage(text=text), McpMessage)).text.encode()
    await program.reply(200 if answer else 202, b"application/json", answer)


async def _error(program: Peer, status: int, reason: str) -> None:
    """In a form that the clients of all three APIs show."""
    error = {"type": "invalid_request_error" if status < 500 else "api_error", "message": f"Lockgate: {reason}"}
    await program.reply(status, b"application/json", json.dumps({"type": "error", "error": error}).encode())
