"""A template: a clean process from which workers are forked and confined.

It is started afresh, with an empty environment, and never forked from the kernel. It imports only
Lockgate's runtime and libraries, and never reads a worker's channel, so what a worker inherits is
free of tool code, secrets and any session's data.
"""

import argparse
import gc
import importlib
import os
import socket
import sys
from typing import NoReturn

from lockgate import sandbox
from lockgate.capabilities.orders import (
    TEMPLATE_ORDERS,
    Confinement,
    Reap,
    Reaped,
    Spawn,
    Spawned,
    TemplateReply,
    Unable,
)
from lockgate.sandbox.linux import close_from
from lockgate.workers import runtime
from lockgate.workers.channel import Channel

_MAX_ORDER = 64 * 1024
_CHANNEL = 3


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("descriptor", type=int)
    parser.add_argument("kernel", type=int)
    parser.add_argument("--api")
    parser.add_argument("--landlock-abi", type=int)
    parser.add_argument("--namespaces", action="store_true")
    options = parser.parse_args()
    control = socket.socket(fileno=options.descriptor)
    try:
        sandbox.check_host()
        namespaces = options.namespaces and sandbox.harden()
        sandbox.die_with_parent(options.kernel)
        profile = sandbox.prepare(sandbox.runtime_paths(), options.landlock_abi)
    except sandbox.Unconfinable as error:
        _send(control, Unable(reason=str(error)))
        return
    gc.disable()
    runtime.preload(options.api)
    os.environ.clear()
    # The collector is kept out of start-up, and off the pages that every worker shares.
    gc.freeze()
    gc.enable()
    _send(control, Confinement(landlock_abi=profile.abi, namespaces=namespaces))
    _serve(control, profile)


def _serve(control: socket.socket, profile: sandbox.Profile) -> None:
    while True:
        body, descriptors, _, _ = socket.recv_fds(control, _MAX_ORDER, 2)
        if not body:
            return
        match TEMPLATE_ORDERS.decode(body):
            case Spawn() as order:
                _load(order.part, order.preload)
                reply = _fork(order, profile, descriptors)
            case Reap(pid=pid):
                reply = Reaped(code=os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        for descriptor in descriptors:
            os.close(descriptor)
        _send(control, reply)


def _load(part: str | None, arguments: tuple[str, ...]) -> None:
    """Once, so that each of its workers need not. Its `preload`, if it has one, builds what it will use."""
    if part is not None and part not in sys.modules:
        getattr(importlib.import_module(part), "preload", lambda: None)(*arguments)
        gc.freeze()


def _fork(order: Spawn, profile: sandbox.Profile, descriptors: list[int]) -> TemplateReply:
    template = os.getpid()
    try:
        pid = os.fork()
    except OSError as error:
        return Unable(reason=f"cannot start a worker: {error.strerror}")
    if pid == 0:
        _become_worker(order, profile, template, *descriptors)
    return Spawned(pid=pid)


def _become_worker(order: Spawn, profile: sandbox.Profile, template: int, channel: int, output: int) -> NoReturn:
    """Never returns into the template's loop, whatever goes wrong."""
    try:
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.dup2(channel, _CHANNEL)
        close_from(_CHANNEL + 1)
        sandbox.die_with_parent(template)
        readable = order.plugin.readable if order.plugin else order.readable
        limits = sandbox.Limits(order.memory_bytes, order.cpu_seconds, order.descriptors)
        sandbox.confine(profile, readable, limits)
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, _CHANNEL)
        if order.part is None:
            runtime.work(connection, order.plugin)
        else:
            sys.modules[order.part].main(Channel(connection))
        os._exit(0)
    except BaseException as error:
        os.write(2, f"\n{type(error).__name__}: {error}\n".encode(errors="replace"))
    finally:
        os._exit(1)


def _send(control: socket.socket, reply: TemplateReply) -> None:
    control.send(reply.model_dump_json().encode())


if __name__ == "__main__":
    try:
        main()
    except (BrokenPipeError, ConnectionResetError):
        os._exit(0)
