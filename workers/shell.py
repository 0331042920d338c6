"""Handles to shell commands, which the kernel runs confined."""

from lockgate.capabilities.shell import Ran, RunCommand
from lockgate.workers.handles import Handle


class Command(Handle):
    """Exactly the command that the call names. It runs once, within what `[shell]` in the policy allows."""

    hint = "A shell command."
    kind = "command"

    def run(self) -> Ran:
        return self._link.ask(RunCommand(handle=self.token), Ran)


class ShellCommand(Command):
    """For the bundled tool. The kernel refuses these choices to a plugin."""

    def run_in(self, folder: str, seconds: int) -> Ran:
        request = RunCommand(handle=self.token, folder=folder, seconds=seconds)
        return self._link.ask(request, Ran)
