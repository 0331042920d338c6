"""Real compilers, dev servers and a browser in the shell. Only `make test-toolchains` runs these."""

import asyncio
import os
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

import lockgate

INSTALLED = Path(sys.prefix).resolve() / "toolchains"
QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"


@pytest.fixture(scope="session")
def _shared():
    """Without namespaces, Chromium needs a state folder with a short path."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home, asyncio.Runner() as runner:
        Path(home, "policy.toml").touch()
        started = lockgate.start(Path(home, "policy.toml"), Path(home, "state"))
        yield runner.run(started.__aenter__())
        runner.run(started.__aexit__(None, None, None))


@pytest.fixture
def works(open_shell, folder, site):
    """Writes the files, and gives the output of a command that must succeed. A host is granted, so there is a proxy."""

    async def works(command, files):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text))
        run = await open_shell(
            f'hosts = ["{site.host}"]\nenv.PATH = "{INSTALLED}/python/bin:{os.environ["PATH"]}"',
            f'[hosts."{site.host}"]\nvouched = true\n[files.installed]\npath = "{INSTALLED}"',
            '"work", "installed"',
        )
        text = (await run(f"set -e\n{textwrap.dedent(command)}")).text
        assert "[Exit status 0]" in text, text
        return text

    return works


@pytest.fixture
def node_modules(folder):
    shutil.copytree(INSTALLED / "node_modules", folder / "node_modules", symlinks=True)
    (folder / "package.json").write_text('{"type": "module", "scripts": {"build": "vite build", "test": "vitest run"}}')


PAGE = {
    "index.html": '<p id="said"></p><script type="module" src="/main.js"></script>',
    "main.js": "document.querySelector('#said').textContent = 'first ' + 6 * 7",
    "server.key": "hidden",
}


async def test_npm_builds_with_vite_and_tests_with_vitest(works, node_modules):
    test = "import {test, expect} from 'vitest'; test('adds', () => expect(1 + 1).toBe(2))"
    text = await works("NO_COLOR=1 npm run build; NO_COLOR=1 npm test", PAGE | {"a.test.js": test})
    assert "built in" in text and "1 passed" in text


async def test_playwright_sees_vite_reload_a_page_that_was_edited(works, node_modules):
    script = f"""
        import fs from 'node:fs'; import {{createServer}} from 'vite'; import {{chromium}} from 'playwright-core'
        const vite = await (await createServer({{server: {{port: 0, host: true}}}})).listen()
        const browser = await chromium.launch({{executablePath: '{shutil.which("chromium")}', args: {QUIET.split()}}})
        const page = await browser.newPage()
        const connected = page.waitForEvent('console', one => /connected/.test(one.text()))
        await page.goto(vite.resolvedUrls.local[0]); await page.getByText('first 42').waitFor(); await connected
        fs.writeFileSync('main.js', fs.readFileSync('main.js', 'utf8').replace('first', 'second'))
        console.log(await page.getByText('second').textContent(), (await page.screenshot()).subarray(1, 4).toString())
        console.log((await fetch(vite.resolvedUrls.local[0])).status, await page.evaluate('navigator.onLine'))
        await browser.close(); await vite.close()
    """
    assert "second 42 PNG\n200 true" in await works("node drive.js", PAGE | {"drive.js": script})


async def test_chromium_shows_a_page_from_the_commands_own_server(works):
    command = f"""
        mkfifo $TMPDIR/up; python3 -um http.server -b 127.0.0.1 0 >$TMPDIR/up 2>/dev/null &
        read _ _ _ _ _ port _ <$TMPDIR/up
        chromium --headless --no-sandbox {QUIET} --dump-dom http://localhost:$port/
    """
    assert "first 42" in await works(command, PAGE)


async def test_go_builds_and_tests_a_server(works):
    test = """
        package a
        import ("net"; "testing")
        func TestServer(t *testing.T) {
            server, err := net.Listen("tcp", ":0")
            if err == nil { _, err = net.Dial("tcp", server.Addr().String()) }
            if err != nil { t.Fatal(err) }
        }
    """
    # With no cache it compiles its library, which is quicker unoptimised.
    assert "PASS: TestServer" in await works(
        "go mod init a; go test -vet=off -gcflags='all=-N -l -dwarf=false' -v", {"a_test.go": test}
    )


async def test_cargo_builds_and_tests(works):
    text = await works("cargo new -q --lib a; cd a; cargo test --offline", {})
    assert "1 passed" in text


async def test_java_serves_itself_and_maven_fetches_from_a_registry(works, site):
    source = """
        import java.net.*; import java.nio.file.*;
        public class A { public static void main(String[] words) throws Exception {
            Path temp = Files.createTempDirectory("a");
            WatchService watcher = temp.getFileSystem().newWatchService();
            temp.register(watcher, StandardWatchEventKinds.ENTRY_CREATE);
            Files.createFile(temp.resolve("made"));
            ServerSocket server = new ServerSocket(0);
            new Socket("localhost", server.getLocalPort()).getOutputStream().write(42);
            System.out.print(watcher.take().pollEvents().get(0).context() + " ");
            System.out.println(server.accept().getInputStream().read());
        } }
    """
    named, start = (
        "<groupId>a</groupId><artifactId>b</artifactId><version>1</version>",
        "<modelVersion>4.0.0</modelVersion>",
    )
    site.serve("/a/b/1/b-1.pom", f"<project>{start}{named}<packaging>pom</packaging></project>")
    registry = f"<repositories><repository><id>central</id><url>{site.url}</url></repository></repositories>"
    pom = f"<project>{start}<parent>{named}</parent><artifactId>c</artifactId>{registry}</project>"
    text = await works("javac A.java; java A; mvn -B validate", {"A.java": source, "pom.xml": pom})
    assert "made 42" in text and "[INFO] BUILD SUCCESS" in text


async def test_pip_and_uv_install_pytest_and_it_runs(works):
    command = f"""
        python3 -m venv one; one/bin/pip install -q --no-index -f {INSTALLED}/wheels pytest; one/bin/pytest -q test_a.py
        uv venv -q two; uv pip install -q -p two --no-index -f {INSTALLED}/wheels pytest; two/bin/pytest -q test_a.py
    """
    test = """
        import multiprocessing
        def test_a(tmp_path):
            with multiprocessing.Pool(2) as pool: assert pool.map(abs, [-1]) == [1]
    """
    assert (await works(command, {"test_a.py": test})).count("1 passed") == 2


async def test_cmake_make_and_gcc_build_and_test(works):
    project = "cmake_minimum_required(VERSION 3.10)\nproject(a C)\nadd_executable(a a.c)\ninclude(CTest)\nadd_test(a a)"
    files = {"CMakeLists.txt": project, "a.c": "int main(void) { return 0; }"}
    assert "100% tests passed" in await works("cmake -B out; make -j2 -C out all test", files)
