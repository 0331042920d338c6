import contextlib

import pytest

from lockgate.kernel.store.database import Database

FULL = (2,)


@pytest.mark.parametrize("fails", [False, True])
def test_commits_are_durable_again_after_one_that_is_not(tmp_path, fails):
    with contextlib.closing(Database(tmp_path)) as database:
        with contextlib.suppress(ZeroDivisionError), database.transaction(durable=False):
            database.execute("INSERT INTO intents VALUES ('a', 'b')")
            assert database.one("PRAGMA synchronous") != FULL
            if fails:
                raise ZeroDivisionError
        assert database.one("PRAGMA synchronous") == FULL
        assert len(database.all("SELECT * FROM intents")) == (not fails)
