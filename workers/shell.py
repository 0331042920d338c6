"""Handles to shell commands, which the kernel runs confined."""

from lockgate.capabilities.shell import CheckCommand, Ran, RunCommand
from lockgate.workers.handles import Handle


class Command(Handle):
    """Exactly the command that the call names. It runs once, within what `[shell]` in the policy allows."""

    hint = "A shell command."
    kind = "command"

    def run(self) -> Ran:
        return self._link.ask(RunCommand(handle=self.token), Ran)


class ShellCommand(Command):
    """For the bundled tool. The kernel refuses these choices to a plugin."""

    def run_in(self, folder: str, seconds: int, *, background: bool) -> Ran:
        request = RunCommand(handle=self.token, folder=folder, seconds=seconds, background=background)
        return self._link.ask(request, Ran)


class BackgroundCommand(Handle):
    hint = "The id that it was given when it was started."
    kind = "background"

    def check(self, seconds: int = 0) -> Ran:
        """What it has printed since the last check. That waits up to `seconds` for some."""
        return self._link.ask(CheckCommand(handle=self.token, seconds=seconds), Ran)


class CommandToStop(BackgroundCommand):
    """A check stops it first."""

    access = "write"
