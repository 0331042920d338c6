"""What is remembered of a folder is used only while it is true, with watches and without."""

import mmap
import os
import random
import re
import shutil

import pytest

from lockgate.capabilities.guards import Guards
from lockgate.workers.keeper import hiding, inotify, tree
from lockgate.workers.keeper.listing import LOOKS_BEFORE_WATCHING, Listing
from lockgate.workers.keeper.stamps import FileStamps, WatchedStamps


def never(path):
    return False


def afresh(folder):
    return tree.walk([(str(folder), folder.lstat())], never)


@pytest.fixture(params=["watched", "few watches", "no watches", "remote"])
def listing(request, folder, monkeypatch):
    if request.param == "remote":
        monkeypatch.setattr(inotify, "_LOCAL", ())
    elif request.param != "watched":
        room = sum(map(len, inotify._IN_USE.values())) + 4 if request.param == "few watches" else 0
        monkeypatch.setattr(inotify, "_share", lambda: room)
    (folder / "a/b").mkdir(parents=True)
    (folder / "a/b/file").write_text("first")
    return Listing(str(folder), never)


def rest(listing):
    return [listing.refresh() for _ in range(LOOKS_BEFORE_WATCHING + 1)][-1]


def test_a_listing_follows_any_run_of_changes(listing, folder, tmp_path):
    chance = random.Random(1)

    def some():
        return chance.choice([folder, *sorted(path for path in folder.rglob("*") if not path.is_symlink())])

    def name():
        return some() / chance.choice("abc")

    changes = [
        *[lambda: name().mkdir(), lambda: name().write_text("same size")] * 3,
        lambda: some().write_text("else size"),
        lambda: name().symlink_to(chance.choice("abc")),
        lambda: name().hardlink_to(some()),
        lambda: name().rename(name()),
        lambda: name().chmod(chance.choice([0o700, 0o755])),
        lambda: name().unlink(),
        lambda: shutil.rmtree(name()),
        lambda: name().rename(tmp_path / "away"),
        lambda: (tmp_path / "away").rename(name()),
    ]
    now = listed = {}
    for _ in range(60):
        for change in chance.choices(changes, k=chance.randint(0, 5)):
            try:
                change()
            except OSError:
                continue
        was, now = now, afresh(folder)
        last, listed = listed, listing.refresh()
        assert listed == now
        assert {path for path in {*was, *now} if was.get(path) != now.get(path)} <= set(tree.differing(last, listed))
    assert len(now) > 10


def test_a_write_through_a_link_outside_or_to_mapped_memory_is_seen(listing, folder, tmp_path):
    os.link(folder / "a/b/file", tmp_path / "outside")
    before = rest(listing)
    assert listing.refresh() is before
    (tmp_path / "outside").write_text("other")
    assert before != listing.refresh() == afresh(folder)
    rest(listing)
    with open(folder / "a/b/file", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        listing.refresh()
        memory[:1] = b"x"
    assert listing.refresh() == afresh(folder)


def test_a_folder_swapped_for_a_link_to_itself_or_moved_from_above_is_seen(listing, folder):
    rest(listing)
    (folder / "a").rename(folder / "c")
    (folder / "a").symlink_to("c")
    assert listing.refresh() == afresh(folder)
    inner = Listing(str(folder / "c/b"), never)
    rest(inner)
    (folder / "c").rename(folder / "d")
    assert inner.refresh() == {}


def test_an_entry_whose_path_is_too_long_to_look_at_stays_listed(listing, folder, monkeypatch):
    monkeypatch.chdir(folder)
    for _ in range(17):
        os.mkdir("d" * 250)
        os.chdir("d" * 250)
    assert rest(listing) == afresh(folder)
    assert [entry.kind for entry in rest(listing).values()].count("closed") == 1


def test_more_changes_than_linux_can_report_are_all_seen(folder):
    for name in "abc":
        (folder / name).write_text("first")
    listing = Listing(str(folder), never)
    rest(listing)
    with open("/proc/sys/fs/inotify/max_queued_events") as file:
        most = int(file.read())
    for number in range(most + 1):
        os.close(os.open(folder / "ab"[number % 2], os.O_WRONLY))
    (folder / "c").write_text("other")
    assert listing.refresh() == afresh(folder)


@pytest.mark.parametrize("kind", [FileStamps, WatchedStamps])
@pytest.mark.parametrize("change", ["write", "mode", "appear", "vanish", "relink", "target", "deep"])
def test_a_stamp_holds_until_one_of_its_files_changes(folder, tmp_path, kind, change):
    for path in (folder / "file", tmp_path / "target"):
        path.write_text("first")
    (folder / "link").symlink_to(tmp_path / "target")
    (folder / "inner").mkdir()
    (folder / "loop").symlink_to("loop")
    stamps = kind()
    for name in ("", "file", "link", "loop", "absent", "inner", "inner/absent"):
        stamps.note(str(folder / name))
    assert stamps.holds()
    {
        "write": lambda: (folder / "file").write_text("other"),
        "mode": lambda: (folder / "file").chmod(0o700),
        "appear": lambda: (folder / "absent").touch(),
        "deep": lambda: (folder / "inner/absent").touch(),
        "vanish": lambda: (folder / "file").unlink(),
        "relink": lambda: ((folder / "link").unlink(), (folder / "link").symlink_to("file")),
        "target": lambda: (tmp_path / "target").write_text("other"),
    }[change]()
    assert not stamps.holds() and not stamps.holds()


def test_a_file_that_changes_after_the_kernel_has_read_it_is_read_again(listing, folder):
    nothing, asked = re.compile("(?!)"), []
    guards = Guards(private=(), identities=frozenset(), code=(), secret_looking=nothing, not_secret=(), autorun=nothing)
    (folder / "same").write_text("ordinary")

    def sift(files, meanwhile):
        asked.append(sorted(map(os.path.basename, files)))
        doubtful = [path for path in files if os.path.isdir(path) or "KEY" in (folder / path).read_text()]
        if len(asked) == 1:
            (folder / "a/b/file").write_text("-----BEGIN PRIVATE KEY-----\n" + "A" * 60)
        meanwhile()
        return doubtful

    listing.refresh()
    now, reasons = hiding.secrets_in(listing, guards, 0, sift)
    assert len(asked) == 2 and asked[0] == ["file", "same"] and "file" in asked[1]
    assert now == afresh(folder) and list(reasons) == [str(folder / "a/b/file")]
