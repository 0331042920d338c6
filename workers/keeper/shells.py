"""How the shell is started. It takes its command as input, so that it can be started before there is one.

The input ends with a byte that no text holds, which shows that the whole command came.
"""

import os
import shutil

# Each is one line, so that errors give the command's own line numbers.
_FOR_BASH = (
    "read -rN 2147483647 BASH_EXECUTION_STRING; "
    r"[[ $BASH_EXECUTION_STRING == *$'\377' ]] || exit 126; "
    r"BASH_EXECUTION_STRING=${BASH_EXECUTION_STRING%$'\377'}; "
    'cd -- "$1" || exit 126; shift; unset OLDPWD; SECONDS=0; eval -- "$BASH_EXECUTION_STRING"'
)
_FOR_SH = (
    'cd -- "$1" || exit 126; unset OLDPWD; '
    r"""set -- "$(command -p cat)" "$(printf '\377')"; [ "${1%"$2"}" != "$1" ] || exit 126; """
    'eval "set --; ${1%"$2"}"'
)


def invocation(folder: str | None, *, ahead: bool) -> tuple[tuple[str, ...], bool]:
    """The words, and whether they may be run before the command has come."""
    if (bash := shutil.which("bash", path=os.defpath)) is None:
        return ("/bin/sh", "-c", _FOR_SH, "/bin/sh", folder or "."), False
    return (bash, "-c", _FOR_BASH, bash, folder or "."), ahead
