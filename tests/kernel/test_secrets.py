from hypothesis import given
from hypothesis import strategies as st

from lockgate.capabilities.policy import Secret
from lockgate.kernel.secrets import Secrets, Striker

KEY = b"abab-abab-key"


@given(st.lists(st.sampled_from([KEY, KEY[:5], KEY[5:], b"ab", b" ", b"\xff"])), st.integers(1, 20))
def test_a_secret_is_struck_however_a_stream_is_cut(tmp_path_factory, parts, size):
    path = tmp_path_factory.getbasetemp() / "struck-key"
    path.write_bytes(KEY)
    secrets = Secrets()
    secrets.learn([Secret(file=str(path))])
    data, striker = b"".join(parts), Striker(secrets)
    pieces = [striker.feed(data[at : at + size], last=False) for at in range(0, len(data), size)]
    assert b"".join(pieces) + striker.feed(b"", last=True) == data.replace(KEY, b"[lockgate:masked]")
