"""What each of our modules imports, read from its source. Nothing is run."""

import ast
import functools
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

TOP = "lockgate"
PACKAGE = Path(__file__).parents[2] / "src" / TOP


@dataclass(frozen=True)
class Import:
    module: str
    name: str | None
    """What `from module import name` asks for."""
    alias: str
    """What the importer calls it."""
    types_only: bool


@dataclass(frozen=True)
class Module:
    path: Path

    @functools.cached_property
    def lines(self) -> int:
        """As `wc -l` counts them."""
        return self.path.read_bytes().count(b"\n")

    @functools.cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.path.read_bytes(), self.path)

    @functools.cached_property
    def imports(self) -> list[Import]:
        """Those inside functions too."""
        return list(_imports(self.tree, types_only=False))

    @functools.cached_property
    def lazy_names(self) -> dict[str, str]:
        """The names that its `__getattr__` imports on demand, each with the module that it tells the type checker."""
        lazy = any(isinstance(node, ast.FunctionDef) and node.name == "__getattr__" for node in ast.walk(self.tree))
        return {one.alias: one.module for one in self.imports if lazy and one.types_only}

    def attributes_of(self, alias: str) -> set[str] | None:
        """Each `x` in `alias.x`, or None if the object is also used in some other way."""
        uses = [node for node in ast.walk(self.tree) if isinstance(node, ast.Name) and node.id == alias]
        read = [node.attr for node in ast.walk(self.tree) if isinstance(node, ast.Attribute) and node.value in uses]
        return set(read) if uses and len(read) == len(uses) else None


class Source:
    def __init__(self, package: Path = PACKAGE) -> None:
        self.modules = dict(_modules(package, TOP))

    def within(self, name: str) -> set[str]:
        """A module, or a package with all of its modules."""
        return {one for one in self.modules if f"{one}.".startswith(f"{name}.")}

    def named_by(self, name: str) -> set[str]:
        """Our modules that this one's import statements name, even for types alone."""
        return {self._target(one) for one in self.modules[name].imports} & self.modules.keys() - {name}

    def closure(self, entries: Iterable[str]) -> set[str]:
        """Our modules that a process can load, if it starts with these."""
        found, waiting = set[str](), list(entries)
        while waiting:
            if (name := waiting.pop()) in self.modules and name not in found:
                found.add(name)
                waiting += [name.rpartition(".")[0], *self._loaded_by(self.modules[name])]
        return found

    def lines(self, names: Iterable[str]) -> int:
        return sum(self.modules[name].lines for name in names)

    def libraries(self, names: Iterable[str]) -> set[str]:
        """The third-party modules that these import themselves."""
        named = {one.module for name in names for one in self.modules[name].imports if not one.types_only}
        return {name for name in named if name.partition(".")[0] not in (TOP, *sys.stdlib_module_names)}

    def _target(self, one: Import) -> str:
        return inner if (inner := f"{one.module}.{one.name}") in self.modules else one.module

    def _loaded_by(self, module: Module) -> Iterator[str]:
        for one in module.imports:
            if not one.types_only and (target := self._target(one)) in self.modules:
                yield target
                if lazy := self.modules[target].lazy_names:
                    asked = {one.name} if one.name and target == one.module else module.attributes_of(one.alias)
                    yield from (lazy[name] for name in lazy if asked is None or name in asked or "*" in asked)


def _modules(folder: Path, package: str) -> Iterator[tuple[str, Module]]:
    """Not `rglob`, which follows no link to a folder."""
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            yield from _modules(path, f"{package}.{path.name}")
        elif path.suffix == ".py":
            yield f"{package}.{path.stem}".removesuffix(".__init__"), Module(path)


def _imports(node: ast.AST, types_only: bool) -> Iterator[Import]:
    match node:
        case ast.Import(names=names):
            yield from (Import(one.name, None, one.asname or one.name, types_only) for one in names)
        case ast.ImportFrom(module=str(module), names=names, level=0):
            yield from (Import(module, one.name, one.asname or one.name, types_only) for one in names)
        case ast.ImportFrom():
            raise ValueError(f"line {node.lineno} has a relative import, which is not followed")
    checker = isinstance(node, ast.If) and ast.unparse(node.test).removeprefix("typing.") == "TYPE_CHECKING"
    for_types = node.body if checker and isinstance(node, ast.If) else []
    for child in ast.iter_child_nodes(node):
        yield from _imports(child, types_only or child in for_types)
