"""A tool, as the gate knows it."""

import functools
import hashlib
from dataclasses import dataclass

from lockgate.capabilities.gating import Source
from lockgate.capabilities.scopes import McpScope, ShellScope
from lockgate.capabilities.specs import ToolSpec


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    plugin: str | None
    """Its plugin's or server's name in the policy. None for a bundled tool."""
    source: Source | None
    """None for `delegate` and `errand`, which start a session."""
    remote: McpScope | None = None
    disabled: str | None = None
    """Why it may not be called, if it may not."""
    names: tuple[tuple[str, str], ...] = ()
    """The parameters that hold a name in its server's service, each with its kind."""

    @functools.cached_property
    def definition(self) -> str:
        """A hash of all that it says about itself."""
        return hashlib.sha256(f"{self.plugin} {self.spec.model_dump_json()}".encode()).hexdigest()

    @property
    def recipients(self) -> set[str]:
        """The parameters that name people."""
        return {need.parameter for need in self.spec.needs if need.kind == "recipients"} | set(dict(self.names))

    @property
    def in_a_worker(self) -> bool:
        return self.source is not None and self.remote is None

    @property
    def program(self) -> McpScope | ShellScope | None:
        """A scope of the unmodified program that it runs."""
        return self.remote or (
            ShellScope(command="true") if any(need.kind == "command" for need in self.spec.needs) else None
        )
