"""Keys on disk, each in a file of its own. A session's key encrypts all of its content."""

import contextlib
import errno
import hmac
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from lockgate.capabilities.failures import Failure

KEY_BYTES = 64
_NONCE_BYTES = 12
SEAL_BYTES = _NONCE_BYTES + 16


def create_key(path: str) -> None:
    """The key appears whole or not at all, and never replaces one that another kernel has just made."""
    folder = os.path.dirname(path)
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        file.write(os.urandom(KEY_BYTES))
        file.flush()
        os.fsync(file.fileno())
        with contextlib.suppress(FileExistsError):
            os.link(file.name, path)
    _sync(folder)


def destroy_key(path: str) -> None:
    """Overwritten before it is removed, for the file systems where that reaches the same blocks."""
    with contextlib.suppress(FileNotFoundError), open(path, "r+b", buffering=0) as file:
        file.write(bytes(KEY_BYTES))
        os.fsync(file.fileno())
        os.unlink(path)
    _sync(os.path.dirname(path))


def _sync(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_key(path: str) -> bytes:
    key = Path(path).read_bytes()
    if len(key) != KEY_BYTES:
        raise Failure(f"the key {path} is damaged")
    if not any(key):  # `destroy_key` is under way, or was cut short
        raise FileNotFoundError(errno.ENOENT, "it has been erased", path)
    return key


class Vault:
    def __init__(self, key: bytes) -> None:
        self._key, self._cipher = key[:32], AESGCM(key[:32])
        self.digest_key = key[32:]

    def seal(self, purpose: str, data: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, purpose.encode())

    def seal_pieces(self, purpose: str, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """What `seal` would give for them all."""
        yield (nonce := os.urandom(_NONCE_BYTES))
        sealer = Cipher(algorithms.AES(self._key), modes.GCM(nonce)).encryptor()
        sealer.authenticate_additional_data(purpose.encode())
        yield from map(sealer.update, pieces)
        yield sealer.finalize() + sealer.tag

    def open(self, purpose: str, sealed: bytes) -> bytes:
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], purpose.encode())
        except (InvalidTag, TypeError, ValueError):
            raise Failure(f"a stored {purpose} record has been damaged or altered") from None

    def digest(self, data: bytes) -> str:
        """Keyed, so that guessing the content does not confirm it."""
        return hmac.digest(self.digest_key, data, "sha256").hex()[:32]


def session_vault(folder: str, session: str) -> Vault | None:
    """None once the session's key is gone."""
    try:
        return Vault(read_key(os.path.join(folder, "keys", os.path.basename(session))))
    except FileNotFoundError:
        return None
