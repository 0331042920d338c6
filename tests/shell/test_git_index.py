import pytest

from lockgate.workers.keeper.git_index import read_index


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
@pytest.mark.parametrize("version", ["2", "4"])
def test_an_index_is_read_as_git_lists_it(folder, git, hashing, version):
    def read():
        return read_index((folder / ".git/index").read_bytes())

    git(folder, "init", "-q", f"--object-format={hashing}")
    (folder / ("deep" * 50)).mkdir()
    for name in ("a", "ab", "deep" * 50 + "/one", "deep" * 50 + "/two", "z"):
        (folder / name).write_text(name)
    git(folder, "add", ".")
    git(folder, "update-index", "--index-version", version)
    git(folder, "commit", "-qm", "First")
    assert read().trees[0] == git(folder, "rev-parse", "HEAD^{tree}").strip()
    needed = read().objects() - {read().trees[0]}
    (folder / "later").write_text("later")
    git(folder, "add", "--intent-to-add", "later")
    listed = [f"{mode:o} {id} 0\t{name.decode()}" for name, mode, id, _ in read().entries]
    assert listed == git(folder, "ls-files", "-s").splitlines()
    assert read().objects() == needed
    data = (folder / ".git/index").read_bytes()
    assert [read_index(data[:size]) for size in (0, 8, 50, 200)] == [None] * 4
