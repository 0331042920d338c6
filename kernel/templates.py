"""The kernel's end of a template, the clean process from which workers are forked."""

import array
import os
import socket
import subprocess
import sys

import trio

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.orders import TEMPLATE_REPLIES, Confinement, TemplateOrder, TemplateReply, Unable
from lockgate.capabilities.policy import Sandbox

SECONDS_TO_ANSWER = 60


def start_template(module: str, sandbox: Sandbox, options: list[str]) -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    words = [sys.executable, "-E", "-P", "-X", "utf8", "-m", module, str(theirs.fileno()), *options]
    words += [f"--landlock-abi={sandbox.landlock_abi}"] if sandbox.landlock_abi else []
    words += ["--namespaces"] if sandbox.namespaces else []
    with theirs:
        # Not trio's own call, which uses a thread: the death signal follows the thread that spawned.
        process = subprocess.Popen(
            words,
            env={},
            cwd="/",
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
    return process, ours


class Template:
    def __init__(self, api: str | None, sandbox: Sandbox) -> None:
        """`api` names the model SDK to have ready. Starting does not wait for it."""
        options = [str(os.getpid()), *([f"--api={api}"] if api else [])]
        self._process, ours = start_template("lockgate.workers.template", sandbox, options)
        self._socket = trio.socket.from_stdlib_socket(ours)
        self._lock = trio.Lock()
        self._confinement: Confinement | None = None
        self._fault = "the process that starts workers has stopped"

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    async def ready(self) -> Confinement:
        if self._confinement is None:
            async with self._lock:
                while self._confinement is None:
                    reply = await self._receive()
                    if isinstance(reply, Unable):
                        self._fault = reply.reason
                    elif isinstance(reply, Confinement):
                        self._confinement = reply
        return self._confinement

    async def ask(self, order: TemplateOrder, descriptors: tuple[int, ...] = ()) -> TemplateReply:
        """Once it has begun it cannot be cancelled, or its reply would go to the next caller."""
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
        await self.ready()
        async with self._lock:
            with trio.CancelScope(shield=True):
                try:
                    await self._socket.sendmsg([order.model_dump_json().encode()], rights)
                except OSError:
                    self.stop()
                    raise Failure(self._fault) from None
                reply = await self._receive()
        if isinstance(reply, Unable):
            raise Failure(reply.reason)
        return reply

    def stop(self) -> None:
        """Its workers die with it."""
        self._process.kill()
        self._process.wait()
        self._socket.close()

    async def _receive(self) -> TemplateReply:
        body = b""
        with trio.move_on_after(SECONDS_TO_ANSWER):
            try:
                body = await self._socket.recv(64 * 1024)
            except (OSError, trio.ClosedResourceError):
                body = b""
        if not body:
            self.stop()
            raise Failure(self._fault)
        return TEMPLATE_REPLIES.decode(body)
