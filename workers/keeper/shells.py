"""How the shell is started. It takes its command as input, so that it can be started before there is one.

The input's first line is a folder to start in, or empty. It ends with a byte that no text holds, which shows that the
whole command came. If it named a folder, the output ends with the one that the command was left in.
"""

import os
import shutil

# The redirections make the shell take its output back afterwards, wherever the command has sent it.
_ENDING = (
    ' 9>&1 >&9 9>&-; { set -- $?; set +xu; } 2>/dev/null; [ -d "$PWD" ] || PWD=; '
    r"""[ -z "$_folder" ] || command printf '\377left in\000%s\000%s\000' "$_first" "$PWD"; exit $1"""
)
_ENTERING = '_first=$PWD; CDPATH= cd -- "${_folder:-.}" && unset OLDPWD && '
# Each is one line, so that errors give the command's own line numbers.
_FOR_BASH = (
    "IFS= read -r _folder; read -rN 2147483647 BASH_EXECUTION_STRING; "
    r"[[ $BASH_EXECUTION_STRING == *$'\377' ]] || exit 126; "
    r"BASH_EXECUTION_STRING=${BASH_EXECUTION_STRING%$'\377'}; "
    f'cd -- "$1" || exit 126; shift; SECONDS=0; {_ENTERING}eval -- "$BASH_EXECUTION_STRING"{_ENDING}'
)
_FOR_SH = (
    'IFS= read -r _folder; cd -- "$1" || exit 126; '
    r"""set -- "$(command -p cat)" "$(printf '\377')"; [ "${1%"$2"}" != "$1" ] || exit 126; """
    f'{_ENTERING}eval "set --; ${{1%"$2"}}"{_ENDING}'
)


def invocation(folder: str | None, *, ahead: bool) -> tuple[tuple[str, ...], bool]:
    """The words, and whether they may be run before the command has come."""
    if (bash := shutil.which("bash", path=os.defpath)) is None:
        return ("/bin/sh", "-c", _FOR_SH, "/bin/sh", folder or "."), False
    return (bash, "-c", _FOR_BASH, bash, folder or "."), ahead
