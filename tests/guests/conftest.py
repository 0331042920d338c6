from tests.cli.conftest import person  # noqa: F401
