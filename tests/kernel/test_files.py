"""The file broker, through the real kernel and sandbox."""

import os
from contextlib import closing
from unittest.mock import Mock

import pytest

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.labels import Label
from lockgate.capabilities.requests import OpenFile
from lockgate.capabilities.scopes import FileScope
from lockgate.kernel.requests import files
from lockgate.kernel.store.database import Database
from lockgate.kernel.store.file_labels import FileLabels, Left
from lockgate.sandbox import disk

KEY_BLOCK = "-----BEGIN " + "PRIVATE KEY-----\n" + "QUJD" * 16 + "\n-----END PRIVATE KEY-----\n"


def hr(folder):
    (folder / "hr").mkdir(exist_ok=True)
    (folder / "hr/pay.md").write_text("salary 91000")
    return f"""
        [files.hr]
        path = "{folder}/hr"
        label = {{ level = "confidential", topics = ["hr"] }}
    """


async def test_a_read_raises_the_label_and_names_its_source(call, folder):
    (folder / "a b.md").write_text("hello")
    result = await call("read_file", path="a b.md")
    assert (result.verdict, result.text) == ("allow", "hello")
    assert (result.label.level, result.label.topics, result.label.trusted) == ("internal", ("documents",), False)
    assert result.label.source_of("level") == "a b.md"


@pytest.mark.parametrize("spelling", ["../outside.txt", "{outside}", "link", "up/outside.txt", "../work-2/a"])
async def test_no_spelling_or_link_leaves_the_grant(call, folder, spelling):
    outside = folder.parent / "outside.txt"
    outside.write_text("private")
    (folder.parent / "work-2").mkdir()
    (folder.parent / "work-2/a").write_text("private")
    (folder / "link").symlink_to(outside)
    (folder / "up").symlink_to(folder.parent)
    path = spelling.format(outside=outside)
    for result in (await call("read_file", path=path), await call("write_file", path=path, content="x")):
        assert (result.verdict, result.label.level) == ("deny", "public")
    assert "private" not in (await call("search_files", query="priv")).text
    assert outside.read_text() == "private"


async def test_a_link_swapped_in_after_the_decision_is_not_followed(open_session, folder):
    (folder / "a.md").write_text("mine")
    (folder.parent / "outside.txt").write_text("private")

    def swap(event):
        if event.event == "decision":
            (folder / "a.md").unlink()
            (folder / "a.md").symlink_to(folder.parent / "outside.txt")

    result = await (await open_session(on_event=swap)).call("read_file", path="a.md")
    assert "private" not in result.text


async def test_a_fifo_does_not_block_the_kernel(call, folder):
    os.mkfifo(folder / "pipe")
    assert "not a regular file" in (await call("read_file", path="pipe")).text
    assert "not a regular file" in (await call("write_file", path="pipe", content="x")).text


@pytest.mark.parametrize("name", [".env", ".ENV.local", "id_ed25519", "certs/tls.key", ".aws/credentials"])
async def test_secret_looking_files_are_hidden_unless_named(open_session, folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("hunter-two")
    (folder / ".env.example").write_text("shown")
    session = await open_session()
    assert (await session.call("read_file", path=name)).verdict == "deny"
    assert (await session.call("write_file", path=name, content="")).verdict == "deny"
    listing = (await session.call("list_files")).text
    assert f"{os.path.basename(name)}\t" not in listing and ".env.example" in listing
    assert "hunter-two" not in (await session.call("search_files", query="hunter")).text
    named = await open_session(grants=[f"read:{name}"])
    assert (await named.call("read_file", path=name)).text == "hunter-two"


async def test_a_private_key_is_hidden_under_any_name(call, folder):
    (folder / "notes.txt").write_text(KEY_BLOCK)
    assert "holds a private key" in (await call("read_file", path="notes.txt")).text


@pytest.mark.parametrize("name", [".git/hooks/pre-commit", ".git/config", ".bashrc", ".vscode/tasks.json"])
async def test_files_that_execute_later_cannot_be_written_even_if_absent(call, folder, name):
    assert "executed later" in (await call("write_file", path=name, content="x")).reason
    assert list(folder.iterdir()) == []


async def test_the_policy_state_secrets_and_code_are_outside_every_grant(start, tmp_path, state, policy_file):
    for name in ("token", "mine.py", "get-key"):
        (tmp_path / name).write_text("from lockgate.workers import tool\n@tool\ndef one() -> int:\n    return 1\n")
    os.link(tmp_path / "token", tmp_path / "alias")
    kernel = await start("""
        files.all = { path = "/", access = "write" }
        services.a = { url = "https://a.example", key = { file = "token" } }
        services.b = { url = "https://b.example", key = { command = ["./get-key"] } }
        tools.mine.path = "mine.py"
    """)
    session = await kernel.session(folder=tmp_path)
    for path in (policy_file, state / "ledger.key", "token", "alias", f"/proc/{kernel.pid}/environ"):
        assert (await session.call("read_file", path=str(path))).error, path
    for path in (policy_file, state / "new", "mine.py", "get-key", pytest.__file__):
        assert (await session.call("write_file", path=str(path), content="x")).verdict == "deny", path
    assert not (await session.call("write_file", path="ordinary", content="x")).error


async def test_a_folder_passes_over_what_is_labelled_above_it(open_session, folder, model):
    session = await open_session(model([]).route(clearance="confidential") + hr(folder))
    assert "91000" not in (await session.call("search_files", query="salary")).text
    assert "pay.md" not in (await session.call("list_files")).text
    assert session.label.level == "internal"
    assert "91000" in (await session.call("search_files", query="salary", path="hr")).text
    assert (session.label.level, session.label.topics) == ("confidential", ("documents", "hr"))


async def test_what_no_route_is_cleared_for_never_enters(open_session, folder):
    result = await (await open_session(hr(folder))).call("read_file", path="hr/pay.md")
    assert (result.verdict, result.rule, result.label.level) == ("deny", "no-route", "public")


async def test_a_label_travels_with_a_file_until_the_owner_lowers_it(open_session, configure, folder, model):
    policy = model([]).route(clearance="confidential") + hr(folder)
    writer = await open_session(policy)
    await writer.call("read_file", path="hr/pay.md")
    await writer.call("write_file", path="91000/copy.md", content="salary")
    reader = await open_session(policy)
    assert "91000" not in (await reader.call("list_files")).text
    assert (await reader.call("read_file", path="91000/copy.md")).label.level == "confidential"

    kernel = configure(policy)
    changed = await kernel.relabel(folder / "91000/copy.md", level="public", topics=[])
    assert (changed.before.level, changed.label.level) == ("confidential", "public")
    assert [entry.row.kind async for entry in kernel.ledger(last=1)] == ["relabel"]
    assert (await (await open_session(policy)).call("read_file", path="91000/copy.md")).label.level == "public"
    assert (await reader.call("read_file", path="91000/copy.md")).label.level == "confidential"


async def test_a_relabel_lapses_when_the_policy_raises_the_folder(configure, folder):
    policy = hr(folder)
    assert (await configure("").relabel(folder / "hr/pay.md", level="public")).label.level == "public"
    assert (await configure(policy).relabel(folder / "hr/pay.md")).label.level == "confidential"


async def test_undo_restores_content_and_mode_and_removes_what_was_made(open_session, configure, folder):
    (folder / "run.sh").write_bytes(b"one\r\ntwo\r\n")
    (folder / "run.sh").chmod(0o750)
    session = await open_session()
    await session.call("edit_file", path="run.sh", old="one", new="1")
    await session.call("write_file", path="run.sh", content="other")
    await session.call("write_file", path="deep/er/new.md", content="new")
    undone = await configure("").undo(session.id)
    assert sorted(one.outcome for one in undone) == ["removed", "restored"]
    assert [path.name for path in folder.iterdir()] == ["run.sh"]
    assert (folder / "run.sh").read_bytes() == b"one\r\ntwo\r\n"
    assert (folder / "run.sh").stat().st_mode & 0o777 == 0o750


async def test_undo_keeps_a_file_that_was_changed_since(open_session, configure, folder):
    session = await open_session()
    await session.call("write_file", path="a.md", content="agent")
    (folder / "a.md").write_text("mine")
    assert [one.outcome for one in await configure("").undo(session.id)] == ["kept"]
    assert (folder / "a.md").read_text() == "mine"
    assert [one.outcome for one in await configure("").undo(session.id, force=True)] == ["removed"]


async def test_a_mask_is_never_written_over_the_secret(open_session, folder, model):
    scripted = model([])
    (folder / "config.ini").write_text(f"k = {scripted.key}\n")
    session = await open_session(scripted.route())
    seen = (await session.call("read_file", path="config.ini")).text
    assert seen == "k = [lockgate:masked]\n"
    assert (await session.call("write_file", path="config.ini", content=seen + "x")).error
    assert (await session.call("edit_file", path="config.ini", old="k =", new="key =")).error
    assert scripted.key in (folder / "config.ini").read_text()


async def test_with_no_policy_the_working_folder_reads_and_a_write_asks(start, folder):
    (folder / "a.md").write_text("hello")
    session = await (await start()).session(folder=folder)
    assert (await session.call("write_file", path="b.md", content="x")).verdict == "ask"
    assert (await session.call("read_file", path="a.md")).text == "hello"
    assert (await session.call("read_file", path="..")).verdict == "deny"
    assert not (folder / "b.md").exists()


async def test_a_grant_only_folder_is_not_given_by_the_folder_around_it(open_session, folder):
    (folder / "tax").mkdir()
    (folder / "tax" / "a").write_text("heron")
    policy = f'[files.tax]\npath = "{folder}/tax"\ngrant_only = true'
    session = await open_session(policy)
    assert "--grant read:" in (await session.call("read_file", path="tax/a")).reason
    assert (await (await open_session(policy, ["read:."])).call("read_file", path="tax/a")).text == "heron"


async def test_undo_does_not_bring_back_private_text_under_a_lowered_label(open_session, configure, folder):
    (folder / "a").write_text("heron")
    session = await open_session()
    await session.call("write_file", path="a", content="fit to publish")
    await configure("").relabel(folder / "a", level="public")
    await configure("").undo(session.id)
    result = await (await open_session()).call("read_file", path="a")
    assert (result.text, result.label.level) == ("heron", "internal")


async def test_a_tool_never_holds_a_key_that_is_in_a_file_it_reads(open_session, write_plugin, folder, model):
    source = """
        from lockgate.workers import ReadableFile, tool

        @tool
        def backwards(file: ReadableFile) -> str:
            "Gets past whatever is done to its result."
            return file.read_text()[::-1]
    """
    scripted = model([])
    (folder / "a").write_text(f"k = {scripted.key}")
    session = await open_session("judge.enabled = false" + scripted.route() + write_plugin(source))
    assert (await session.call("backwards", file="a")).text[::-1] == "k = [lockgate:masked]"


@pytest.mark.parametrize("writer", ["this kernel", "another"])
async def test_a_label_stored_between_the_decision_and_the_open_counts(folder, tmp_path, monkeypatch, writer):
    path = str(folder / "a.md")
    (folder / "a.md").write_text("just written")
    ours, theirs = Database(str(tmp_path)), Database(str(tmp_path))
    call, open_file = Mock(), disk.open_file
    call.context.kernel.store.database = ours
    call.present.return_value.scope = FileScope(path=path)

    async def permit(*_):
        if FileLabels(ours).get(path) is not None:
            raise Refuse("denied", "it is confidential now")
        return Mock(path=path)

    def written_first(path):
        FileLabels(theirs if writer == "another" else ours).put(path, Left(Label(level="confidential")))
        return open_file(path)

    monkeypatch.setattr(files, "_permit_read", permit)
    monkeypatch.setattr(disk, "open_file", written_first)
    with closing(ours), closing(theirs), pytest.raises(Refuse, match="confidential now"):
        await files.open_file(call, OpenFile(handle="a handle"))
