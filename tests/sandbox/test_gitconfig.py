"""Git's settings are read as git reads them, or not at all."""

import random
import subprocess

import pytest

from lockgate.sandbox.programs.gitconfig import settings, unsafe_settings

PIECES = [
    *("[core]", "[CORE] ", '[remote "a"]', '[remote "a\\"]b"]', "[remote.A]", "[user]", "]", "\ufeff"),
    *("\n", "\n", "\n", "\n", "\r\n", "\r", " ", "\t", "\\\n", "\\", '"', '""', "#", ";", "\\n", '\\"'),
    *("url", "name = ", "\nname = ", "\nfsmonitor=", "\nhooksPath = ", "=", "a", "b c"),
]


def test_whatever_is_read_is_what_git_reads(tmp_path):
    chance, compared = random.Random(1), 0
    while compared < 150:
        text = ("[user]\n" + "".join(chance.choices(PIECES, k=chance.randint(2, 9)))).encode()
        try:
            ours = list(settings(text))
        except ValueError:
            continue
        (tmp_path / "config").write_bytes(text)
        listed = subprocess.run(["git", "config", "-f", tmp_path / "config", "-lz"], capture_output=True, check=True)
        theirs = [entry.partition("\n") for entry in listed.stdout.decode().split("\0")[:-1]]
        names = [".".join(part for part in one[:3] if part is not None) for one in ours]
        assert names == [name for name, _, _ in theirs], text
        assert [one.value.split() for one in ours] == [
            (value if given else "true").split() for _, given, value in theirs
        ]
        compared += bool(ours)


@pytest.mark.parametrize(
    "text",
    [
        "[core] fsmonitor = x",
        "[user]\nname = a\\\\\n[alias]\na = !x",
        '[remote "a"]\nurl = ext::sh -c x',
        '[remote "a"]\nurl = "" -oProxyCommand=x',
        '[remote "a"]\nurl = odd://host',
        '[remote "a"]\nuploadpack = x',
        '[branch "a"]\nremote = helper::x',
        '[submodule "a"]\nupdate = !x',
        '[includeIf "onbranch:a"]\npath = x',
        "[newer]\nunheardOf = x",
    ],
)
def test_a_setting_that_could_run_a_program_is_unsafe(text):
    assert len(unsafe_settings(text.encode())) == 1


def test_what_git_writes_in_daily_work_is_safe():
    text = '[user]\nname = "Zoë; Z"\n[remote "a"]\nurl = git@example.com:a.git\n[branch "b"]\nremote = .\n[color]\nui'
    assert unsafe_settings(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()) == []
