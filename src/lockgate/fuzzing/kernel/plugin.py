"""The scratch kernel's plugin. It runs in the real sandbox, and does nothing hostile itself."""

from typing import Annotated

from lockgate.workers import (
    Folder,
    Mailbox,
    Memory,
    Message,
    Outbox,
    ReadableFile,
    Recipients,
    Service,
    Url,
    WritableFile,
    WritableMemory,
    screen,
    tool,
)

Api = Annotated[Service, "fuzz-service", "GET /v1/*", "POST /v1/notes"]


@tool
def fuzz_play(
    file: ReadableFile,
    out: WritableFile,
    folder: Folder,
    page: Url,
    api: Api,
    notes: Memory,
    jotter: WritableMemory,
    inbox: Mailbox,
    message: Message,
    outbox: Outbox,
    to: Recipients,
) -> None:
    """Be lent one handle of each kind, for the fuzzer to use."""


@tool
def fuzz_settle(file: ReadableFile, jotter: WritableMemory, inbox: Mailbox) -> str:
    """Keep a file's text as a note, and give its id and the id of a message."""
    return f"{jotter.remember(file.read_text()).id} {next(inbox.search()).id}"


@tool
def fuzz_send(api: Api, method: str, target: str, file: ReadableFile | None = None) -> None:
    """Make one request, with the start of a file in it."""
    api.request(method, target + (file.read_text()[:80].replace(" ", "-") if file else ""))


@tool
def fuzz_errand(name: str, file: ReadableFile, out: WritableFile, size: int, api: Api) -> str:
    """Read, write and send, once each, and tell the service between the steps."""
    text = file.read_text()
    api.get(f"/v1/read/{name}")
    out.write_bytes(name.encode().ljust(size))
    api.get(f"/v1/written/{name}")
    api.post("/v1/notes", params={"name": name})
    api.get(f"/v1/sent/{name}")
    return text


@screen
def fuzz_screen(text: str) -> str:
    return text
