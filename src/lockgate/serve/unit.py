"""The systemd user unit that keeps `lockgate serve` up."""

from collections.abc import Mapping, Sequence

from lockgate.client import UsageError

_KEPT = ("PATH", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR")
"""What decides which policy, state, commands and certificates are found. None is a secret."""

_UNIT = """\
[Unit]
Description=Lockgate: schedules, held calls and the dashboard
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart={command}
{environment}Restart=on-failure
RestartSec=10
# Only the first process gets SIGTERM. It stops its kernel, which ends each run and signs the ledger.
KillMode=mixed
TimeoutStopSec=30

[Install]
WantedBy=default.target
"""


def unit_for(command: Sequence[str], variables: Mapping[str, str]) -> str:
    environment = "".join(
        f"Environment={_quoted(f'{name}={variables[name]}')}\n" for name in _KEPT if name in variables
    )
    program, *arguments = command
    words = [_quoted(program), *(_quoted(word.replace("$", "$$")) for word in arguments)]
    return _UNIT.format(command=" ".join(words), environment=environment)


def _quoted(word: str) -> str:
    if not word.isprintable():
        raise UsageError(f"a unit cannot hold {word!a}")
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
