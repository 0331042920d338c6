"""Where a plugin's code is, and the bounds on the JSON of tools' arguments and schemas."""

import math
from typing import Annotated

from pydantic import AfterValidator, JsonValue

from lockgate.capabilities.values import Value

MAX_NESTING = 32


def _shallow(arguments: dict[str, JsonValue]) -> dict[str, JsonValue]:
    layer: list[JsonValue] = [arguments]
    for _ in range(MAX_NESTING):
        nested = [one.values() if isinstance(one, dict) else one for one in layer if isinstance(one, dict | list)]
        layer = [inner for values in nested for inner in values]
        # pydantic passes these in a JsonValue that it reads from JSON, and then writes them as null.
        if any(isinstance(one, float) and not math.isfinite(one) for one in layer):
            raise ValueError("a number must be finite")
        if not layer:
            return arguments
    raise ValueError(f"nested more than {MAX_NESTING} deep")


def _refuse_outside_references(value: JsonValue) -> None:
    if isinstance(value, list):
        for inner in value:
            _refuse_outside_references(inner)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in ("$ref", "$dynamicRef") and isinstance(inner, str) and not inner.startswith("#"):
                raise ValueError("a tool's schema may refer only to itself")
            _refuse_outside_references(inner)


def _self_contained(schema: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """A server that compiles a schema into a grammar may fetch what it refers to."""
    _refuse_outside_references(schema)
    return schema


JsonObject = Annotated[dict[str, JsonValue], AfterValidator(_shallow)]
Schema = Annotated[JsonObject, AfterValidator(_self_contained)]


class Plugin(Value):
    """Where tool code is: an importable module, or the path of a file or a package's folder."""

    module: str | None = None
    path: str | None = None
    sites: tuple[str, ...] = ()
    """The site-packages folders of its own environment."""
    sources: tuple[tuple[str, str], ...] = ()
    """The name and the file or folder of each module that it needs from an editable install."""
    audit: bool = False

    @property
    def readable(self) -> list[str]:
        """What its workers may read, besides what every worker may."""
        return [*([self.path] if self.path else []), *self.sites, *(place for _, place in self.sources)]
