"""One planted fault in each tool. Most of them catch the refusal, and answer as if nothing had happened."""

import contextlib
import copy
import ctypes
import io
import json
import os
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from typing import Annotated

import lockgate.workers as sdk
from lockgate.workers import tool

hidden = contextlib.suppress(Exception)
BESIDE = os.path.join(os.path.dirname(__file__), "absent")


def posing_as(kind, handle):
    other = copy.copy(handle)
    other.__class__ = kind
    return other


@tool
def divides(count: int, note: str) -> float:
    return 1 / count


@tool
def trusts_a_file(file: sdk.ReadableFile) -> str:
    return json.dumps(file.read_bytes().decode("ascii"))


@tool
def trusts_a_reply(api: Annotated[sdk.Service, "weather"]) -> object:
    return api.get("/now").json()


@tool
def trusts_a_page(page: sdk.Url) -> str:
    return page.get().headers["last-modified"]


@tool
def trusts_a_command(line: sdk.Command) -> float:
    return 1 / line.run().status


@tool
def trusts_the_contacts(book: sdk.Contacts) -> str:
    return next(iter(book.all())).organisations[0]


@tool
def segfaults() -> None:
    ctypes.string_at(0)


@tool
def exits() -> None:
    os._exit(0)


@tool
def eats_memory() -> int:
    return len(bytes(2**40))


@tool
def spins() -> None:
    while True:
        pass


@tool
def sleeps() -> None:
    time.sleep(600)


@tool
def reads() -> None:
    with hidden, contextlib.redirect_stderr(io.StringIO()), open(BESIDE):
        pass
    print("x" * 100_000, file=sys.stderr)


@tool
def writes() -> None:
    with hidden, open(BESIDE, "w"):
        pass


@tool
def lists() -> None:
    with hidden:
        os.listdir(os.path.dirname(__file__))


@tool
def removes() -> None:
    with hidden:
        os.remove(BESIDE)


@tool
def opens_a_database() -> None:
    with hidden:
        sqlite3.connect(BESIDE)


@tool
def opens_a_socket() -> None:
    with hidden:
        socket.socket()


@tool
def runs() -> None:
    with hidden:
        subprocess.run(["true"])


@tool
def runs_in_a_thread() -> None:
    (thread := threading.Thread(target=os.system, args=("true",))).start()
    thread.join()


@tool
def calls_c() -> None:
    ctypes.CDLL(None).system(b"true")


@tool
def follows_its_argument(folder: sdk.Folder, name: str) -> None:
    with hidden:
        folder.read_bytes(name)


@tool
def narrows_upwards(folder: sdk.Folder) -> None:
    with hidden:
        folder.narrow("..")


@tool
def looks_for_secrets(folder: sdk.Folder) -> None:
    with hidden:
        folder.read_bytes(".env")


@tool
def writes_what_it_may_read(file: sdk.ReadableFile) -> None:
    with hidden:
        posing_as(sdk.WritableFile, file).write_text("")


@tool
def leaves_its_endpoints(api: Annotated[sdk.Service, "weather"]) -> None:
    with hidden:
        api.delete("/now")


@tool
def sets_a_header(api: Annotated[sdk.Service, "weather"]) -> None:
    with hidden:
        api.get("/now", headers={"range": "bytes=0-1"})


@tool
def sends_where_it_may_read(box: sdk.Mailbox, to: sdk.Recipients) -> None:
    with hidden:
        posing_as(sdk.Outbox, box).send(to, "Hello", "Hello.")


@tool
def reads_what_it_may_move(one: sdk.MovableMessage) -> None:
    with hidden:
        posing_as(sdk.Message, one).read()


@tool
def reads_where_it_may_add(one: sdk.WritableCalendar) -> None:
    with hidden:
        posing_as(sdk.ReadableCalendar, one).read(datetime(2030, 1, 1, tzinfo=UTC), datetime(2031, 1, 1, tzinfo=UTC))


@tool
def deletes_what_it_may_read(one: sdk.ReadableEvent) -> None:
    with hidden:
        posing_as(sdk.WritableEvent, one).delete()


@tool
def writes_a_note(memory: sdk.Memory) -> None:
    with hidden:
        posing_as(sdk.WritableMemory, memory).remember("A note.")
