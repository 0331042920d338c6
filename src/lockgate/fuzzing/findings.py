"""What a fuzzer runs, what it finds, and the file that a finding is saved as."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import JsonValue, ValidationError

from lockgate.capabilities.values import Value, first_fault
from lockgate.client import UsageError

MAX_FILE_BYTES = 64 * 2**20


class Finding(Exception):
    """A promise was broken. Two findings are the same fault if they have the same `kind`."""

    def __init__(self, kind: str, detail: str = "") -> None:
        super().__init__(f"{kind}: {detail}" if detail else kind)
        self.kind = kind
        self.detail = detail


def require(holds: bool, kind: str, detail: str = "") -> None:
    if not holds:
        raise Finding(kind, detail)


class Case(Value):
    """One input. It names nothing that differs between runs, such as a port or a scratch folder."""

    setup: JsonValue = None
    steps: tuple[JsonValue, ...]
    """Shrinking leaves some of these out, so any selection of them must be a case too."""


class SavedFinding(Value):
    format: Literal[1] = 1
    target: str
    options: dict[str, JsonValue]
    """What is needed to open the same target again."""
    seed: int
    kind: str
    detail: str
    case: Case

    def save(self, folder: Path) -> Path:
        """The name comes from the contents, so no other finding is replaced."""
        data = self.model_dump_json(indent=1, ensure_ascii=True).encode() + b"\n"
        path = folder / f"finding-{self.target}-{hashlib.sha256(data).hexdigest()[:8]}.json"
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    @classmethod
    def load(cls, path: Path) -> "SavedFinding":
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(f"{path} is over {MAX_FILE_BYTES // 2**20} MB, which is too large for a saved finding.")
        try:
            return cls.model_validate_json(data.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            raise UsageError(f"{path} is not a finding that this Lockgate can replay: {first_fault(error)}") from None
