"""Every `lockgate` command line in the manual parses, and those that can run here do, with a scripted model."""

import contextlib
import re
import shlex

import pytest
import typer
from typer.main import get_command

from lockgate.cli.app import app
from lockgate.cli.stories.post_office import post_office
from lockgate.testing import Call, Turn
from tests.manual import PAGES, ROOT, blocks, example, spans

# What needs a terminal, a client, a server, an installed package or a session that no kernel holds, or has a slow test
# of its own.
ELSEWHERE = (
    r"lockgate (chat|exec|login|mcp|dashboard|serve|phone|demo|doctor|fuzz"
    r"|--\w+-completion|tools (pin|call outdated)|ledger forget)"
)
SAMPLES = {"N": "5", "TIME": "10m"}


def lines(page):
    """Each command in a block, without what a shell would take: a pipe, a redirection or a comment."""
    text = "".join(blocks(page, "sh"))
    return [re.split(r" [|#]| >", line)[0].strip() for line in re.findall(r"(?m)(?:^|\| )(lockgate .*)", text)]


def words(line, samples):
    """A synopsis is taken with all of its optional parts."""
    plain = re.sub(r"(?<= )\[([A-Z-][^\]]*)\](\.\.\.)?", r"\1", line)
    return [samples.get(word, word) for word in shlex.split(plain)[1:]]


def parse(arguments):
    command, context = get_command(app), None
    while True:
        context = command.make_context(command.name, arguments, parent=context)
        if not (arguments := [*context._protected_args, *context.args]):
            return
        _, command, arguments = command.resolve_command(context, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_line_parses(page):
    mentions = [span for span in spans(page) if span.startswith("lockgate ")]
    for line in (*lines(page), *mentions):
        try:
            # These options act as they are parsed.
            if not re.fullmatch(r"lockgate --(install|show)-completion", line):
                with contextlib.suppress(typer.Exit):
                    parse(words(line, SAMPLES))
        except typer.TyperException as error:
            assert line in mentions and error.format_message().startswith("Missing argument"), line


def test_a_wrong_command_line_would_be_noticed():
    for line in ("lockgate ledger verfy", "lockgate tools call x --grnat a", "lockgate sessions extra"):
        with pytest.raises(typer.TyperException):
            parse(words(line, SAMPLES))


@pytest.fixture
def world(cli, model, tmp_path):
    """All that the examples name. A rule keeps every example off the network."""
    for name in ("README.md", "draft.md", "report.md", "pay/*.csv", "home.ics"):
        (cli.folder / name).parent.mkdir(exist_ok=True)
        (cli.folder / name).write_text("One two three.")
    (tmp_path / "mine.py").write_text(example("def word_count("))
    (tmp_path / "password").write_text("stand-ins-need-no-key")

    def agent(request):
        wanted = "NOTES.md" in str(request.body["messages"][0]) and not request.tool_results
        return Turn(calls=[Call("write_file", {"path": "NOTES.md", "content": "Notes."})]) if wanted else "Done."

    with post_office([]) as (_, smtp):
        cli.configure(
            f"""
            judge.enabled = false
            web.hosts = ["*"]
            shell.hosts = ["*"]
            rules = [{{ verdict = "deny", tool = ["fetch", "shell"] }}]
            schedules.morning-brief = {{ task = "Brief me", grants = [], at = "07:00" }}
            tools.mine.path = "{tmp_path}/mine.py"
            calendars.calendar.path = "{cli.folder}/home.ics"
            [mail.mail]
            address = "me@example.com"
            smtp = "smtp://{smtp.host}"
            password.file = "{tmp_path}/password"
            """,
            model(agent).route(),
        )
        yield cli


def samples_for(cli, line):
    """Real things in place of the names that an example makes up."""

    def call(*arguments):
        return cli.json("tools", "call", *arguments)[0]

    if re.search(r"approvals \w+ |explain 3f9c", line):
        held = call("write_file", "path=new.md", "content=text")
        id = held["call"] if "explain" in line else held["held"]
        if "revoke" in line:
            cli.run("approvals", "approve", id, "--session")
            id = cli.standing()[0].id
        return {"ID": id, "3f9c2a71b0de": id}
    if "note:" in line:
        return {"note:3f9c2a71be04": call("remember", "text=A fact.")["text"].split()[-1]}
    if "undo" in line:
        call("write_file", "path=new.md", "content=text", "--grant", "write:.")
    if "--checkpoint" in line:
        (cli.folder / "saved.jsonl").write_text(cli.run("ledger", "checkpoint").stdout)
    places = {"FILE": "ledger.jsonl", "/mnt/elsewhere/checkpoints.jsonl": "saved.jsonl"}
    return {"NAME": "read_file", "HEX": cli.kernel.ledger_key, **places}


def test_the_examples_run(world):
    first = [ROOT / "README.md", ROOT / "docs/getting-started.md"]
    reference = [page for page in PAGES if page.parent.name != "guides"]  # tests/guides follows those
    examples = dict.fromkeys(line for page in (*first, *reference) for line in lines(page))
    runnable = [line for line in examples if not re.match(ELSEWHERE, line)]
    for line in runnable:
        done = world.run(*words(line, samples_for(world, line)))
        assert done.returncode == 0, (line, done.stderr)
        if line == "lockgate ledger export":
            (world.folder / "ledger.jsonl").write_text(done.stdout)
    assert len(runnable) > 30
    assert (world.folder / "NOTES.md").read_text() == "Notes."
