import pytest
from mcp import Client

from lockgate.cli.gateway import Gateway
from lockgate.cli.options import Places


@pytest.fixture
def connect(open_session, _shared):
    """The official client, on a gateway in this process. `options` are the client's."""

    async def connect(policy="", grants=None, wait=0, mode="legacy", **options):
        session = await open_session(policy, grants, gateway=True)
        return Client(Gateway(_shared, session, Places(None, None), wait).server, mode=mode, **options)

    return connect
