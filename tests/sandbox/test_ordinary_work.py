"""A freshly started interpreter, once confined, can still import and do what tools do."""

import importlib
import subprocess
import sys

import pytest

from lockgate.sandbox import Limits, confine, prepare, runtime_paths

PRELUDE = """
from lockgate.sandbox import Limits, confine, harden, prepare, runtime_paths
if {hardened}:
    harden()
confine(prepare(runtime_paths(), {max_abi}), [], Limits(512 << 20, 60, 64))
"""

PYTHON = """
import asyncio, datetime, mimetypes, os, sqlite3, socket, threading, time, uuid
import pydantic, trio
import lockgate.capabilities, lockgate.workers

together = threading.Barrier(17)
for _ in range(16):
    threading.Thread(target=lambda: (bytearray(1 << 16), together.wait())).start()
together.wait()

async def with_trio():
    left, right = map(trio.SocketStream, trio.socket.socketpair())
    await left.send_all(await trio.to_thread.run_sync(lambda: b"trio"))
    await left.send_eof()
    await trio.sleep(0.001)
    return await right.receive_some()

async def with_asyncio():
    left, right = socket.socketpair()
    reader, _writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=right.detach()))
    await asyncio.to_thread(left.sendall, b"asyncio")
    return await reader.read(16)

assert trio.run(with_trio) == b"trio"
assert asyncio.run(with_asyncio()) == b"asyncio"
assert pydantic.TypeAdapter(list[int]).validate_json("[1]") == [1]
assert sqlite3.connect(":memory:").execute("select 2").fetchone() == (2,)
assert mimetypes.guess_type("a.pdf")[0] == "application/pdf"
assert uuid.uuid4() != uuid.uuid4()
assert datetime.datetime.now().astimezone().tzinfo and time.process_time() and os.cpu_count()
print("worked")
"""

LIBRARIES = """
import io
import anthropic, httpx2, openai, pypdf

def stub_server(request):
    return httpx2.Response(200, json={"id": "stub"})

def client():
    return httpx2.Client(transport=httpx2.MockTransport(stub_server))

ask = {"model": "stub", "max_tokens": 1, "messages": [{"role": "user", "content": "hi"}]}
assert anthropic.Anthropic(api_key="none", http_client=client()).messages.create(**ask).id == "stub"
assert openai.OpenAI(api_key="none", http_client=client()).chat.completions.create(**ask).id == "stub"

writer, document = pypdf.PdfWriter(), io.BytesIO()
writer.add_blank_page(10, 10)
writer.write(document)
assert len(pypdf.PdfReader(document).pages) == 1
print("worked")
"""


def run_confined(script, max_abi=None, hardened=False):
    source = PRELUDE.format(max_abi=max_abi, hardened=hardened) + script
    done = subprocess.run([sys.executable, "-I", "-c", source], env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_threads_event_loops_and_extension_modules_work(max_abi):
    assert run_confined(PYTHON, max_abi) == "worked"


def test_the_model_sdks_and_pypdf_work_after_hardening():
    assert run_confined(LIBRARIES, hardened=True) == "worked"


@pytest.mark.parametrize("python_is_from_nix", [True, False])
def test_a_python_from_nix_imports_from_the_rest_of_the_store(child, tmp_path, monkeypatch, python_is_from_nix):
    """The store is an imitation: an environment that links to a package in another folder, as Nix makes them."""
    store = tmp_path.resolve() / "store"
    for folder in (packages := store / "python-env/lib", package := store / "package"):
        folder.mkdir(parents=True)
    (package / "from_nix.py").write_text("NAME = 'imported'")
    (packages / "from_nix.py").symlink_to(package / "from_nix.py")
    monkeypatch.setattr("lockgate.sandbox.paths._NIX_STORE", str(store))
    monkeypatch.syspath_prepend(packages)
    if python_is_from_nix:
        monkeypatch.setattr("sys.base_prefix", str(packages.parent))

    def import_confined():
        confine(prepare([*runtime_paths(), str(packages)]), [], Limits(1 << 36, 30, 256))
        try:
            return importlib.import_module("from_nix").NAME
        except PermissionError:
            return "refused"

    assert child(import_confined) == ("imported" if python_is_from_nix else "refused")
