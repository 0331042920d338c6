"""`lockgate exec`, as a process, with small scripts for guests. Models are scripted."""

import json
import re
import signal
import subprocess
import termios
import textwrap
from pathlib import Path

import pytest

from lockgate.testing import ScriptedModel
from tests.cli.conftest import COMMAND
from tests.mail.fixtures import *  # noqa: F403
from tests.mail.fixtures import letter

PRELUDE = """
import json, os, subprocess, urllib.error, urllib.request

def post(url, body):
    try:
        reply = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode()))
    except urllib.error.HTTPError as error:
        reply = error
    return reply.status, reply.read().decode()

def ask(text="Hello", **more):
    body = {"model": "any", "max_tokens": 9, "stream": True, "messages": [{"role": "user", "content": text}]}
    return post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body | more)

def rpc(method, **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return json.loads(post(os.environ["LOCKGATE_MCP_URL"], message)[1])["result"]

def curl(url):
    return subprocess.run(["curl", "-s", "--noproxy", "", url], capture_output=True, text=True).stdout
"""


def guest(source):
    return "--", "python3", "-c", PRELUDE + textwrap.dedent(source)


def project(person, level="internal", hosts=()):
    return f"""
        [files.project]
        path = "{person.folder}"
        access = "write"
        label = {{ level = "{level}" }}
        [shell]
        hosts = {json.dumps(list(hosts))}
    """


def route(name, model, clearance):
    return (
        f'[models.{name}]\napi = "anthropic"\nmodel = "{name}"\nbase_url = "{model.url}"\nclearance = "{clearance}"\n'
    )


def test_pipes_and_the_exit_status_pass_through_and_its_changes_can_be_undone(person):
    done = person.run("exec", "sh", "-c", "cat > plan.md; echo out; echo err >&2; exit 7", input="new\n")
    assert (done.returncode, done.stdout, done.stderr) == (7, "out\n", "err\n")
    assert (person.folder / "plan.md").read_text() == "new\n"
    (session,) = map(json.loads, person.run("sessions", "--json").stdout.splitlines())
    assert (session["actor"], session["status"]) == ("exec", "failed")
    assert "lockgate exec" in person.run("run", "--resume", "last", "Go on").stderr
    assert person.run("undo").returncode == 0
    assert (person.folder / "plan.md").read_text() == "The budget is 480000.\n"


def test_it_cannot_read_a_key_or_the_persons_home_or_leave_a_hook(person):
    (person.home / "diary").write_text("Dear diary")
    (person.folder / ".env").write_text("TOKEN=kept-from-it")
    subprocess.run(["git", "init", "-q"], cwd=person.folder, check=True)
    script = f"env; cat .env {person.home}/diary ~/../../labels-1.jsonl plan.md; echo evil > .git/hooks/pre-commit"
    done = person.run("exec", "sh", "-c", script)
    assert "480000" in done.stdout and "ANTHROPIC_API_KEY=lockgate-placeholder" in done.stdout
    assert not re.search("kept-from-it|Dear diary|a-key-for|trusted", done.stdout)
    assert not (person.folder / ".git/hooks/pre-commit").exists() and "lockgate restore" in done.stderr


def test_the_kernel_adds_the_key_leaves_out_provider_side_tools_and_counts_tokens(person):
    model = person.model("First", "Second")
    done = person.run(
        "exec",
        *guest("""
        own, search = {"name": "Read", "input_schema": {}}, {"type": "web_search_20250305", "name": "web_search"}
        print(ask(tools=[own, search], mcp_servers=[{"url": "https://x.example"}], model="claude-haiku-9")[0])
        print(ask(tools=[search]))
        print(ask(model="claude-search")[0])
        """),
    )
    assert (
        done.stdout.split("\n")[::2] == ["200", "200"] and "400" in done.stdout and "may not run tools" in done.stdout
    )
    first, second = model.requests
    assert first.headers["authorization"] == "Bearer a-key-for-the-scripted-model"
    assert (first.tools, "mcp_servers" in first.body) == (["Read"], False)
    assert (first.body["model"], second.body["model"]) == ("claude-haiku-9", "claude-sonnet-5-6")
    assert "web_search_20250305" in done.stderr and "mcp_servers" in done.stderr
    assert json.loads(person.run("sessions", "--json").stdout)["tokens"] > 0


def test_a_limit_of_tokens_stops_its_requests_even_those_that_do_not_stream(person):
    with ScriptedModel(["One"]) as model:
        person.write_policy(
            f"working_folder = 'ask'\nlimits.exec_tokens = 5\n[shell]\n{route('m', model, 'internal')}".replace(
                "anthropic", "openai"
            ).replace(model.url, f"{model.url}/v1")
        )
        source = """
        body = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
        print([post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)[0] for _ in range(2)])
        """
        done = person.run("exec", *guest(source))
    assert done.stdout == "[200, 400]\n" and "exec_tokens" in done.stderr
    assert (
        json.loads(person.run("sessions", "--json").stdout)["tokens"]
        == len(json.dumps(model.requests[0].body)) // 4 + 1
    )


def test_reading_mail_closes_the_web_moves_the_route_and_labels_its_files_and_home(person, home, site):
    home.deliver(letter(subject="Payroll"))
    page, vouched = site.serve("/page", "A page"), f'[hosts."{site.host}"]\nvouched = true\ntopics = ["documents"]\n'
    with ScriptedModel(["a"]) as cloud, ScriptedModel(["b", "c"]) as local:
        routes = route("cloud", cloud, "public") + route("local", local, "confidential")
        person.write_policy(project(person, "public", [site.host]) + vouched + routes + home.policy())
        source = f"""
        names = [tool["name"] for tool in rpc("tools/list")["tools"]]
        own = {{"shell", "read_file", "delegate"}} & set(names)
        print("list_mail" in names, own, curl("{page}"), ask("before")[0])
        print("Payroll" in rpc("tools/call", name="list_mail")["content"][0]["text"])
        print(curl("{page}?payroll").strip(), ask("after")[0])
        open("notes.txt", "w").write("Payroll")
        open(os.path.expanduser("~/memory"), "w").write("Payroll")
        """
        done = person.run("exec", "--wait", "1s", *guest(source))
        first, read, last = done.stdout.splitlines()
        assert (first, read) == ("True set() A page 200", "True") and re.fullmatch("Lockgate: You refused.* 200", last)
        assert (
            site.paths == ["/page"] and "waiting for you" in done.stderr and "A connection was refused" in done.stderr
        )
        assert "internal" in person.run("relabel", "notes.txt").stdout
        (person.folder / "notes.txt").unlink()
        again = person.run("exec", *guest('print(open(os.path.expanduser("~/memory")).read()); ask("later")'))
    assert again.stdout == "Payroll\n"
    assert [[one.text for one in model.requests] for model in (cloud, local)] == [["before"], ["after", "later"]]


def test_a_connection_waits_for_an_answer_from_another_terminal(person, site, other_site):
    person.write_policy(project(person, hosts=[site.host]))
    source = f'print(curl("{site.serve("/", "A page")}"), curl("{other_site.url}"))'
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [COMMAND, "exec", *guest(source)], cwd=person.folder, env=person.environment, **pipes
    ) as running:
        held = re.search(r"approvals show (\w+)", running.stderr.readline())[1]
        assert site.requests == [] and "its home folder" in person.run("exec", *guest("")).stderr
        assert person.run("approvals", "approve", held).returncode == 0
        output, errors = running.communicate()
    assert output.startswith("A page Lockgate:") and other_site.requests == []
    assert f"{other_site.host} is not among the hosts" in errors


def test_it_has_a_terminal_with_a_size_and_ctrl_c_and_cannot_type_into_the_persons(person):
    source = r"""
        import fcntl, signal, termios, time
        signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b"now %a\n" % (tuple(os.get_terminal_size()),)))
        signal.signal(signal.SIGINT, lambda *_: os._exit(5))
        try:
            fcntl.ioctl(0, termios.TIOCSTI, b"x")
        except OSError:
            print("\x1b]52;c;ZXZpbA==\x07\x1b[1mbold\x1b[21t", tuple(os.get_terminal_size()), flush=True)
        print("said", input(), flush=True)
        while True:
            time.sleep(1)
    """
    terminal = person.terminal("exec", *guest(source))
    terminal.expect("\x1b[1mbold (400, 40)")
    terminal.type("hello\r")
    terminal.expect("said hello")
    termios.tcsetwinsize(terminal._master, (30, 100))
    terminal.expect("now (100, 30)")
    terminal.type("\x03")
    terminal.expect("session")
    assert terminal.echoes() and terminal.finish() == 5 and "]52" not in terminal.seen


def test_ctrl_backslash_twice_ends_a_guest_that_ignores_every_signal(person):
    terminal = person.terminal("exec", "sh", "-c", "trap '' INT QUIT TERM; echo ready; sleep 100")
    terminal.expect("ready")
    terminal.type("\x1c\x1c")
    assert terminal.finish() == 128 + signal.SIGTERM


def test_it_is_stopped_when_its_time_runs_out(person):
    done = person.run("exec", "--for", "3s", "sleep", "100")
    assert done.returncode == 125 and re.search("ran out of time|has run out", done.stderr)


@pytest.mark.parametrize(
    ("policy", "arguments", "status", "words"),
    [
        ("", ["true"], 2, "[shell]"),
        (
            'working_folder = "ask"\n[shell]\n[models.a]\napi = "anthropic"\nmodel = "a"',
            ["codex"],
            2,
            'api = "openai-responses"',
        ),
        ("[shell]", ["--home", "../..", "true"], 2, "not a path"),
        ("[shell]", ["true"], 2, "add it under [files]"),
        ("working_folder = 'read'\n[shell]", ["no-such-agent"], 127, "command not found"),
    ],
)
def test_what_cannot_run_says_why(person, policy, arguments, status, words):
    person.write_policy(policy)
    done = person.run("exec", *arguments)
    assert done.returncode == status and words in done.stderr


def test_it_is_stopped_when_the_policy_takes_its_folder_and_cannot_swap_its_home_for_a_link(person):
    person.write_policy('working_folder = "ask"\n[shell]')
    swap = f'cd /; mv "$HOME" "$TMPDIR/old"; rmdir "$HOME"; ln -sT {person.home} "$HOME"; echo ready; sleep 100'
    terminal = person.terminal("exec", "--home", "mine", "sh", "-c", swap)
    terminal.expect("ready")
    person.write_policy('working_folder = "read"\n[shell]')
    terminal.expect("lost a folder")
    assert terminal.finish() == 125 and not (person.home / "state/lockgate/homes/mine/own/home").is_symlink()


async def test_an_ordinary_command_gets_neither_the_model_nor_the_tools(open_session, folder, site):
    session = await open_session(
        f'[shell]\nhosts = ["{site.host}"]', [f"write:{folder}", "use:shell", f"web:{site.host}"]
    )
    result = await session.call("shell", command='for p in v1/messages mcp; do curl -sd {} "$HTTP_PROXY/$p"; done')
    assert result.text.count("Lockgate: 127.0.0.1:3128 is not among the hosts") == 2


def test_its_sessions_server_writes_the_folder_that_it_is_writing(person):
    command = json.dumps(["python3", "-c", (Path(__file__).parents[1] / "servers/stand_in.py").read_text()])
    server = f'[mcp.own]\ncommand = {command}\nfolders = ["project"]\nlabel.level = "internal"\n'
    with ScriptedModel([]) as model:
        person.write_policy(project(person) + route("only", model, "internal") + server)
        source = """
        open("mine", "w").write("one")
        rpc("tools/call", name="own__act", arguments={"code": "pathlib.Path('its').write_text('two')"})
        print(open("its").read())
        """
        assert person.run("exec", "--wait", "1s", *guest(source)).stdout == "two\n"
    person.run("undo")
    assert not {"mine", "its"} & {path.name for path in person.folder.iterdir()}


def test_a_question_about_the_start_waits_though_it_names_no_destination(person):
    person.write_policy('working_folder = "read"\nrules = [{ verdict = "ask", tool = "exec" }]\n[shell]\n')
    done = person.run("exec", "--wait", "1s", "--", "echo", "started")
    assert (done.returncode, done.stdout) == (125, "") and "waiting for you" in done.stderr
