import subprocess
from pathlib import Path

import pytest

from lockgate.workers.keeper.objects import has_object


@pytest.mark.parametrize(("hashing", "index"), [("sha1", 1), ("sha1", 2), ("sha256", 2)])
def test_an_object_is_found_loose_or_packed_and_no_other_is(tmp_path: Path, hashing: str, index: int) -> None:
    def git(*words: str) -> str:
        settings = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", f"pack.indexVersion={index}"]
        return subprocess.check_output(["git", *settings, *words], cwd=tmp_path, text=True)

    git("init", "-q", f"--object-format={hashing}")
    for number in range(300):
        (tmp_path / str(number)).write_text(str(number))
    git("add", ".")
    git("commit", "-qm", "first")
    ids = git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split()
    others = [id[:-1] + ("1" if id.endswith("0") else "0") for id in ids] + ["", "../HEAD", "f" * len(ids[0])]
    for _ in ("loose", "packed"):
        assert all(has_object(f"{tmp_path}/.git", id) for id in ids)
        assert not any(has_object(f"{tmp_path}/.git", id) for id in others)
        git("gc", "-q")
    (listing,) = tmp_path.glob(".git/objects/pack/*.idx")
    listing.unlink()
    listing.write_bytes(b"cut short")
    assert not has_object(f"{tmp_path}/.git", ids[0])
