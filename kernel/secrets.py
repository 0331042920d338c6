"""Secrets: fetched here, kept here, and struck from everything that the kernel hands on."""

import base64
import contextlib
import json
import os
import subprocess
from pathlib import Path
from urllib.parse import quote, quote_plus

import trio

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.fields import MASK
from lockgate.capabilities.policy import Secret
from lockgate.capabilities.stored.tokens import Tokens
from lockgate.kernel.spool import Spool, holds_any

SHORTEST_STRUCK = 8
"""Anything shorter, such as the dummy key of a local server, is also an ordinary word."""
COMMAND_SECONDS = 120
_NAMED_BY_US = ("kind", "event", "level", "status", "history")
_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")


class Secrets:
    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._masks: dict[bytes, bytes] = {}
        self._cores: set[bytes] = set()
        """Every spelling holds one of these. Both byte orders of UTF-16 mostly share theirs, so they are fewer."""
        self._struck: set[str] = set()
        self._one_command, self.state = trio.Lock(), ""

    def learn(self, secrets: list[Secret]) -> None:
        """Read ahead of use those that need no command, so that they are struck from the start."""
        for secret in secrets:
            if secret.command is None:
                with contextlib.suppress(Failure):
                    self._keep(secret, self.tokens(*secret.login)[0].access_token if secret.login else _read(secret))

    async def get(self, secret: Secret, folder: str) -> str:
        if secret.command is None:
            return self._keep(secret, self.tokens(*secret.login)[0].access_token if secret.login else _read(secret))
        if repr(secret) in self._values:
            return self._values[repr(secret)]
        async with self._one_command:
            return self._values.get(repr(secret)) or self._keep(secret, await _run(secret.command, folder))

    def tokens(self, name: str, servers: str) -> tuple[Tokens, str]:
        """As they are on disk now, since another kernel may have refreshed them, and their file."""
        try:
            tokens = Tokens.model_validate_json(Path(path := f"{self.state}/logins/{name}.json").read_bytes())
        except (OSError, ValueError):
            raise Failure(f"{name} is not logged in; run `lockgate login {name}`") from None
        for value in (tokens.access_token, tokens.refresh_token, tokens.client_secret):
            self.strike_also(value)
        if tokens.servers != servers:
            raise Failure(f"the login of {name} was for other servers or another user; run `lockgate login {name}`")
        return tokens, path

    def expire(self, secret: Secret) -> None:
        """Run its command again next time, as after a token was rejected. The old value is still struck."""
        self._values.pop(repr(secret), None)

    @property
    def spellings(self) -> int:
        """How many are known. It only grows."""
        return len(self._masks)

    def learn_encoded(self, value: str) -> None:
        """Also strike it from within longer Base64, such as Basic authentication, at each alignment."""
        for offset in range(3) if len(value) >= SHORTEST_STRUCK else ():
            padded = bytes(offset) + value.encode()
            own = base64.b64encode(padded)[(offset * 4 + 2) // 3 : len(padded) * 4 // 3]
            self._add({own: MASK.encode()})

    def strike_also(self, value: str) -> None:
        """Strike a value that is derived from a secret, or is part of one, in its usual spellings."""
        if len(value) >= SHORTEST_STRUCK and value not in self._struck:
            self._struck.add(value)
            encoded = base64.b64encode(value.encode()).decode().rstrip("=")
            spellings = {value, quote(value, safe=""), quote_plus(value), encoded}
            spellings |= {json.dumps(value, ensure_ascii=plain)[1:-1] for plain in (True, False)}
            self._add({one.encode(how): MASK.encode(how) for one in spellings for how in _ENCODINGS})

    def _add(self, masks: dict[bytes, bytes]) -> None:
        """Longest first, so that a secret which contains another is struck whole."""
        self._cores = self._cores | {spelling.strip(b"\0") for spelling in masks}
        self._masks = dict(sorted((self._masks | masks).items(), key=lambda item: -len(item[0])))

    def strike(self, text: str) -> str:
        return self.strike_bytes(text.encode(errors="replace")).decode(errors="replace")

    def strike_each(self, texts: list[str]) -> list[str]:
        """Most lists hold nothing to strike or replace, and one look at the whole shows that."""
        return texts if self.strike(whole := "".join(texts)) == whole else [*map(self.strike, texts)]

    def strike_bytes(self, data: bytes) -> bytes:
        for spelling, mask in self._masks.items() if holds_any(data, self._cores) else ():
            data = data.replace(spelling, mask)
        return data

    def strike_spool(self, data: Spool) -> Spool:
        if not self.appear_in(data):
            return data
        striker, struck = Striker(self), Spool(folder=self.state)
        for piece in data:
            struck.add(striker.feed(piece, last=False))
        return Spool(struck, striker.feed(b"", last=True))

    def blank(self, data: bytes, end: bytes) -> bytes:
        """Strike without changing any length: each secret becomes underscores between two of `end`."""
        for spelling in self._masks:
            data = data.replace(spelling, end.ljust(len(spelling) - len(end), b"_") + end)
        return data

    def strike_json(self, data: bytes) -> bytes:
        """From its text alone, so that a key which is spelled like a field or a level breaks nothing."""
        if not self.appear_in(data):
            return data
        struck = self._strike_value(given := json.loads(data))
        return data if struck == given else json.dumps(struck).encode()

    def _strike_value(self, value: object, *, free: bool = False) -> object:
        if isinstance(value, dict):
            return {
                self.strike(key) if free else key: inner
                if key in _NAMED_BY_US and not free
                else self._strike_value(inner, free=free or key == "arguments")
                for key, inner in value.items()
            }
        if isinstance(value, list):
            return [self._strike_value(inner, free=free) for inner in value]
        return self.strike(value) if isinstance(value, str) else value

    def appear_in(self, data: bytes | Spool) -> bool:
        return holds_any(data, self._cores) and holds_any(data, self._masks)

    def undecided(self, data: bytes) -> int:
        """How many bytes at the end of `data` could be the start of a secret."""
        longest = 0
        for spelling in self._masks:
            start = data.find(spelling[:1], max(len(data) - len(spelling) + 1, 0))
            while start != -1 and not spelling.startswith(data[start:]):
                start = data.find(spelling[:1], start + 1)
            longest = max(longest, 0 if start == -1 else len(data) - start)
        return longest

    def _keep(self, secret: Secret, text: str) -> str:
        """Only the first line counts, as password stores put notes on the others."""
        value = text.strip().partition("\n")[0].strip()
        if not value or not value.isprintable():
            raise Failure(f"{secret.origin} is empty, or is not printable text")
        self.strike_also(value)
        self._values[repr(secret)] = value
        return value


class Striker:
    """Strikes secrets from a stream, however they fall across its pieces."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = b""

    def feed(self, data: bytes, *, last: bool) -> bytes:
        data = self._secrets.strike_bytes(self._held + data)
        end = len(data) - (0 if last else self._secrets.undecided(data))
        self._held = data[end:]
        return data[:end]


def holds_mask(data: bytes | Spool) -> bool:
    return holds_any(data, [MASK.encode(how) for how in _ENCODINGS])


def _read(secret: Secret) -> str:
    if secret.env is not None:
        if secret.env not in os.environ:
            raise Failure(f"{secret.origin} is not set")
        return os.environ[secret.env]
    assert secret.file is not None
    try:
        data = Path(secret.file).read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise Failure(f"cannot read {secret.origin}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Failure(f"{secret.origin} is not UTF-8") from None


async def _run(command: list[str], folder: str) -> str:
    """Runs in the policy's folder. Its error output goes to the person, and never into a message."""
    words = [os.path.expanduser(word) for word in command]
    try:
        with trio.fail_after(COMMAND_SECONDS):
            done = await trio.run_process(words, cwd=folder, capture_stdout=True, stdin=subprocess.DEVNULL)
        return done.stdout.decode()
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.CalledProcessError as error:
        raise Failure(f"{command[0]} ended with status {error.returncode}") from None
    except trio.TooSlowError:
        raise Failure(f"{command[0]} gave no secret within {COMMAND_SECONDS} s") from None
    except UnicodeDecodeError:
        raise Failure(f"the output of {command[0]} is not UTF-8") from None
