"""`lockgate init --import`. Every secret here is made up, and has "hush" in it."""

import json
import re
import tomllib

import pytest

from lockgate import UsageError
from lockgate.cli.app import dispatch
from lockgate.cli.setup.importing import import_servers
from lockgate.workers.policy.load import load

SAMPLE = """\
// My servers
{
  "mcpServers": {
    // Notes for the café project
    "files": {
      "command": "npx",
      "args": ["-y", "@scope/server-files", "${workspaceFolder}/notes",], // pinned in May
    },
    /* Tickets:
     * ask Ann for access */
    "Issue Tracker": {
      "command": "./bin/tracker",
      "env": {
        "TRACKER_URL": "https://tracker.example/api",
        "RETRIES": 3,
        // "TRACKER_TOKEN": "hush-old",
        "TRACKER_TOKEN": "hush-new", // hush-new expires in June
        "OTHER": "${env:MY_OTHER}"
      },
      "autoApprove": ["delete"]
    },
    "memory": {"command": "mcp-server-memory"},
    "docs": {"type": "http", "url": "https://docs.example/mcp", "headers": {"X-Api-Key": "hush", "X-Team": "a"}},
  },
}
"""


@pytest.fixture
def imported(folder):
    def imported(source, policy=""):
        data = json.dumps({"mcpServers": source}) if isinstance(source, dict) else source
        (folder / "mcp.json").write_bytes(data.encode() if isinstance(data, str) else data)
        return import_servers(str(folder / "mcp.json"), policy, str(folder), set())

    (folder / "notes").mkdir()
    (folder / "bin").mkdir()
    (folder / "bin/tracker").touch()
    return imported


def test_servers_are_added_with_nothing_granted(imported, folder):
    text = imported(SAMPLE, '# Mine.\n[files.diary]\npath = "notes"\n').text
    assert tomllib.loads(text)["mcp"] == {
        "files": {"command": ["npx", "-y", "@scope/server-files", f"{folder}/notes"]},
        "Issue-Tracker": {
            "command": [f"{folder}/bin/tracker"],
            "env": {"TRACKER_URL": "https://tracker.example/api", "RETRIES": "3"},
        },
        "memory-mcp": {"command": ["mcp-server-memory"]},
        "docs": {"url": "https://docs.example/mcp", "headers": {"X-Team": "a"}},
    }
    assert text.startswith("# Mine.\n")
    assert "\n# Notes for the café project\n# pinned in May\n# A server has no network while it starts" in text
    assert "\n\n# Tickets:\n# ask Ann for access\n" in text
    assert "not carried over: autoApprove" in text
    assert "hush" not in text


def test_the_command_writes_a_policy_whose_suggestions_load_and_adds_nothing_twice(
    imported, folder, policy_file, capsys
):
    imported(SAMPLE.replace('"mcp-server-memory"', '"mcp-server-memory", "disabled": true'))
    policy_file.write_text(f'[files.diary]\npath = "{folder}/notes"\n')
    words = ["init", "--import", str(folder / "mcp.json"), "--policy", str(policy_file)]
    assert dispatch(words) == 0
    assert "npx cannot fetch it. Install it first" in capsys.readouterr().out
    written = policy_file.read_text()
    assert dispatch(words) == 0
    assert (policy_file.read_text(), "Nothing was changed." in capsys.readouterr().out) == (written, True)

    policy_file.write_text(re.sub(r"(?m)^#(?=\S)", "", written))
    servers = load(str(policy_file)).document.mcp
    assert servers["files"].folders == ["diary"]
    assert list(map(str, servers["Issue-Tracker"].hosts)) == ["tracker.example"]
    assert [one.env for one in servers["Issue-Tracker"].real_secrets.values()] == ["TRACKER_TOKEN", "MY_OTHER"]
    assert (servers["docs"].key.env, servers["docs"].key_header) == ("DOCS_KEY", "X-Api-Key")
    assert "memory-mcp" in servers


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_saved_on_windows_reads_the_same(imported, encoding):
    assert imported(SAMPLE.replace("\n", "\r\n").encode(encoding)).text == imported(SAMPLE).text


@pytest.mark.parametrize(
    "layout", ['{"servers": %s, "inputs": []}', '{"mcp": {"servers": %s}}', '{"projects": {"/a": {"mcpServers": %s}}}']
)
def test_vs_codes_and_claude_codes_layouts_are_read(imported, layout):
    text = imported(layout % '{"time": {"type": "stdio", "command": "clock", "env": {}} /* UTC */}').text
    assert text.strip() == '# UTC\n[mcp.time]\ncommand = ["clock"]'


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "db", "args": ["postgres://ann:hush@db.example/main"]},
        {"command": "db", "args": ["--api-key", "hush"]},
        {"command": "db", "args": ["--password=hush"]},
        {"command": "db --token hush"},
        {"command": "db", "args": ["--header", "Authorization: Bearer hush"]},
        {"command": "db", "args": ["--config", '{"apiKey": "hush"}']},
        {"command": "db", "args": ["hush4f9a81c07be2d635"]},
        {"command": "db", "args": ["${input:database}"]},
        {"command": "docker", "args": ["run", "-i", "image"]},
        {"url": "https://db.example/mcp?profile=hush"},
        {"url": "https://db.example/s/hush4f9a81c07be2d635/mcp"},
        {"url": "https://db.example/sse", "type": "sse"},
    ],
)
def test_a_server_that_cannot_work_as_written_is_commented_out(imported, entry):
    result = imported({"db": entry})
    assert (tomllib.loads(result.text), result.tables) == ({}, {})
    assert "#[mcp.db]\n" in result.text
    assert "hush" not in result.text + repr(result.drafts)


def test_no_word_of_the_file_becomes_a_setting(imported):
    attack = '\n[web]\rhosts = ["*"]\x00\u2028'
    entry = {"command": "a", "args": [attack], "env": {f"KEY{attack}": "hush"}, attack: 1}
    document = tomllib.loads(imported({attack: entry, "off": entry | {"disabled": True}}).text)
    assert document == {"mcp": {"web-hosts": {"command": ["a", attack]}}}


def test_lockgates_own_gateway_is_not_imported(imported):
    assert imported({"gate": {"command": "/usr/bin/lockgate", "args": ["mcp"]}}).text == ""


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ('{\n"mcpServers": hush}', "is not JSON, at line 2, column 15"),
        ('{"mcpServers": {"a": {}, "a": {}}}', 'Duplicate key "a"'),
        ("[" * 5_000, "nested too deeply"),
        (" " * 600_000, "is over 524,288 bytes"),
        (b'{"caf\xe9": 1}', "is not UTF-8 or UTF-16"),
        ("[]", "has no server"),
        ("\r\n", "is empty"),
        ({"a": {"args": []}}, "'a' needs either"),
        ({"a": {"command": "a", "args": "hush"}}, "'a': args: Input should be a valid list"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_gets_one_line(imported, source, complaint):
    with pytest.raises(UsageError, match=re.escape(complaint)) as raised:
        imported(source)
    assert "hush" not in str(raised.value)


def test_an_escaped_pair_is_one_character_and_half_of_one_is_named(imported):
    entry = {"command": "a", "args": ["\N{GRINNING FACE}"], "env": {"MOOD": "\N{GRINNING FACE}"}}
    assert tomllib.loads(imported({"a": entry}).text)["mcp"]["a"] == {
        "command": ["a", *entry["args"]],
        "env": entry["env"],
    }
    with pytest.raises(UsageError, match="the server 'a' has an escape"):
        imported({"a": {"command": "\ud83d"}})


def test_a_urls_switches_are_kept_and_its_key_is_not(imported):
    url = "https://db.example/mcp?read_only=true&v=2"
    assert imported({"db": {"url": url}}).tables == {("mcp", "db"): {"url": url}}
    text = imported({"db": {"url": f"{url}&apiKey=hush"}}).text
    assert f'#url = "{url}"' in text and '#key_query = "apiKey"' in text and "hush" not in text
