"""What a shell command reaches. The kernel never reads the command: any command could reach all of it."""

from lockgate.capabilities.scopes import ShellScope
from lockgate.kernel.calls.reach import Reach
from lockgate.kernel.policy.grants import Grant
from lockgate.kernel.programs.extent import extent_of
from lockgate.kernel.store.file_labels import FileLabels


def survey_shell(scope: ShellScope, grant: Grant, stored: FileLabels) -> Reach:
    assert grant.policy.document.shell is not None
    return extent_of("shell", grant.policy.document.shell, grant).reach(stored)
