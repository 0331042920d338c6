"""One OAuth login, in a private file that `lockgate login` writes and any kernel may refresh."""

import os
from typing import Literal

from lockgate.capabilities.values import Value


class Tokens(Value):
    version: Literal[1] = 1
    servers: str
    token_url: str
    form: dict[str, str]
    headers: dict[str, str]
    client_secret: str
    access_token: str
    refresh_token: str
    refresh_at: float

    def save(self, path: str) -> None:
        """Whole or not at all. The caller holds the lock on `path.lock`."""
        with open(os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_SYNC, 0o600), "w") as file:
            file.write(self.model_dump_json(ensure_ascii=True))
        os.replace(f"{path}.new", path)
        os.fsync(folder := os.open(os.path.dirname(path), os.O_RDONLY))
        os.close(folder)
