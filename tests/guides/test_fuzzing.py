"""The guide to fuzzing works as it is written."""

import pytest

from tests.guides.following import follow


@pytest.mark.timeout(900)
def test_fuzzing(tmp_path):
    follow("fuzzing.md", tmp_path / "home")
    assert sorted(path.name for path in (tmp_path / "home").iterdir()) == ["practice"]
