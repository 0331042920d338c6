"""`lockgate restore`, and how the person learns what there is to restore."""

import re


def test_an_undo_is_listed_shown_as_text_and_redone(cli):
    content = "echo \x1b[2Jhello\rcovered\n▌ note\n"
    cli.run("tools", "call", "write_file", "path=run.sh", f"content={content}", "--grant", "write:.")
    item = re.search(r"`lockgate restore (\d+)` brings it back", cli.run("undo").stdout)[1]
    listed = cli.run("restore").stdout
    assert re.search(rf"{item}  .*Set aside the change to \S+/run.sh, because you asked for an undo\.", listed)
    shown = cli.run("restore", item, "--show").stdout.splitlines()
    assert shown[1:] == [r"  | echo \x1b[2Jhello\rcovered", r"  | \u258c note"]
    assert not (cli.folder / "run.sh").exists()
    assert [one["outcome"] for one in cli.json("restore", item)] == ["restored"]
    assert (cli.folder / "run.sh").read_bytes() == content.encode()
    assert re.search(rf"set-aside +{item}  \S+/run.sh, because", cli.run("ledger", "show", "last").stdout)


def test_a_wrong_number_is_bad_usage(cli):
    for words in (["999999"], ["x"], ["9" * 30], ["--show"]):
        done = cli.run("restore", *words)
        assert (done.returncode, done.stdout) == (2, "") and done.stderr.startswith("lockgate: ")


def test_forgetting_a_session_says_which_items_go(cli):
    cli.run("tools", "call", "write_file", "path=a", "content=text", "--grant", "write:.")
    (undone,) = cli.json("undo")
    assert f"set aside as {undone['set_aside']}." in cli.run("ledger", "forget", undone["session"]).stdout
