"""The policy's tables for unmodified programs."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from lockgate.capabilities.labels import Name
from lockgate.workers.policy.parts import Count, Hosts, Secret, Section, suggestion

WORKING_FOLDER = "."

Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,127}$")]


class Confined(Section):
    """What a program may reach."""

    follows_grants: ClassVar[bool] = False
    """Under explicit grants it gets the paths, hosts and services that are granted, and no others."""

    folders: list[Name | Literal["."]] = []
    """Names from [files], or "." for the working folder."""
    hosts: list[Hosts] = []
    env: dict[Variable, Annotated[str, Field(pattern=r"^[^\x00]*$")]] = {}
    credentials: dict[Variable, Name] = {}
    """Each variable holds a placeholder for the key of the service that it names."""
    real_secrets: dict[Variable, Secret] = {}
    """Each variable holds the secret itself."""
    accept: list[str] = []
    """Patterns for names of secret-looking files that may stay readable where they cannot be hidden."""
    memory_mb: Annotated[int, Field(ge=64, le=10**7)] = 4_096
    processes: Count = 256
    undo_mb: Annotated[int, Field(ge=0, le=10**7)] = 1_024
    """The largest folder whose changes can be undone."""

    def secrets(self) -> list[Secret]:
        return list(self.real_secrets.values())

    def check_names(self, table: str, files: list[str], keyed_services: list[str]) -> None:
        for name in self.folders:
            if name != WORKING_FOLDER and name not in files:
                raise ValueError(f"{table}.folders: there is no [files.{name}]{suggestion(name, files)}")
        for name in self.credentials.values():
            if name not in keyed_services:
                raise ValueError(f"{table}.credentials: there is no [services.{name}] with a key")
        variables = [*self.env, *self.credentials, *self.real_secrets]
        for name in variables:
            if variables.count(name) > 1:
                raise ValueError(f"{table}: the variable {name} is set twice")


class Shell(Confined):
    follows_grants: ClassVar[bool] = True

    seconds: Count = 300
    grant_only: bool = False
    """A task has it only through --grant use:shell."""
    max_seconds: Count | None = None
    """The longest time limit that a call may ask for."""

    @property
    def longest(self) -> int:
        """A `seconds` that the owner has set is not exceeded unless they say so."""
        usual = self.seconds if "seconds" in self.model_fields_set else 1_800
        return max(self.max_seconds or usual, self.seconds)
