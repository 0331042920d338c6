"""The loop needs nothing that a confined worker lacks."""

import subprocess
import sys

from lockgate.testing import Call, Turn

WORKER = """
import os, socket, ssl, sys, threading
api, descriptor = sys.argv[1:]
connection = socket.socket(fileno=int(descriptor))
acts = []
WATCHED = ("socket.", "subprocess.", "os.exec", "os.fork", "os.posix_spawn", "os.system", "_thread.start")
sys.addaudithook(lambda event, _: event.startswith(WATCHED) and acts.append(event))
ssl.SSLContext.__new__ = lambda *_, **__: acts.append("a TLS context")

from lockgate.capabilities.relayed import Converse
from lockgate.workers.agent.apis import preload
from lockgate.workers.agent.loop import converse
from lockgate.workers.channel import Channel

assert not {"anthropic", "openai"} & set(sys.modules)
preload(api)
assert {"anthropic", "openai"} & set(sys.modules) == {api.partition("-")[0]}
assert len(os.listdir("/proc/self/task")) == 1
sys.addaudithook(lambda event, details: event == "open" and acts.append(details[0]))
print(converse(Channel(connection), Converse(task="Read", briefing="", tools=())).answer, acts)
"""


def test_after_preloading_a_run_opens_no_file_socket_process_or_thread(start, api):
    kernel, _ = start(api, [Turn("Reading.", [Call("read_file")], thinking="Hmm."), "Done."])
    descriptor = kernel.connection.fileno()
    command = [sys.executable, "-c", WORKER, api, str(descriptor)]
    worker = subprocess.run(command, env={}, pass_fds=[descriptor], capture_output=True, text=True)
    assert (worker.stdout, worker.stderr) == ("Done. []\n", "")
