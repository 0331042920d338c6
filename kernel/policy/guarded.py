"""Works out which paths are guarded under a policy."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence

from lockgate.capabilities.guards import Guards
from lockgate.capabilities.places import default_policy, default_state
from lockgate.capabilities.policy import Secret
from lockgate.kernel.policy.schema import Document
from lockgate.sandbox import runtime_paths
from lockgate.sandbox.programs import autorun

# A pattern matches the end of a path, or a folder anywhere along it. Case is ignored.
SECRET_LOOKING = """
    .env .env.* *.env .envrc .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .git-credentials
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx
    *.tfstate *.tfstate.backup *.tfvars credentials.json credentials.toml .credentials.json token.json
    client_secret*.json service-account*.json service_account*.json application_default_credentials.json
    secrets.json secrets.toml secrets.yaml secrets.yml kubeconfig .vault-token .s3cfg .boto .*_history
    .ssh .gnupg .aws .azure .kube .oci .password-store .docker/config.json .config/gcloud .config/gh
    .config/rclone .local/share/keyrings .mozilla .thunderbird .config/chromium .config/google-chrome
""".split()  # noqa: SIM905
NOT_SECRET = ("*.example", "*.sample", "*.template", "*.dist", "*.pub")

_SYSTEM = ("/proc", "/sys", "/dev")


def guards_of(
    document: Document, secrets: Sequence[Secret], own: list[str | None], folder: str, environment: Mapping[str, str]
) -> Guards:
    """`own` are the policy file and the state folder in use."""
    named = [*own, default_policy(environment), default_state(environment), *(secret.file for secret in secrets)]
    private = tuple(os.path.realpath(path) for path in named if path is not None)
    code = [sys.prefix, sys.base_prefix, *runtime_paths(), *document.plugin_paths]
    # The address book vouches for people, so it is as much part of the guard as a plugin is.
    code += [document.contacts.path] if document.contacts else []
    for secret in secrets:
        code += _command_files(secret.command or [], folder)
    return Guards(
        private=private + _SYSTEM,
        identities=frozenset(_identities(private)),
        code=tuple(sorted({os.path.realpath(path) for path in code})),
        secret_looking=re.compile(f"(?i)/(?:{_choices(SECRET_LOOKING)})(?:/|$)"),
        not_secret=NOT_SECRET,
        autorun=autorun.by_name_alone(),
    )


def _choices(patterns: Iterable[str]) -> str:
    return "|".join(re.escape(pattern).replace(r"\*", "[^/]*") for pattern in patterns)


def _identities(paths: tuple[str, ...]) -> list[tuple[int, int]]:
    found = []
    for path in paths:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            found.append((status.st_dev, status.st_ino))
    return found


def _command_files(command: list[str], folder: str) -> list[str]:
    """The program, every place from which another could shadow it, and the scripts that it is given."""
    if not command:
        return []
    program = os.path.expanduser(command[0])
    places = [os.path.join(folder, place, program) for place in ["", *os.get_exec_path()]]
    arguments = [os.path.join(folder, os.path.expanduser(argument)) for argument in command[1:]]
    return [*places, shutil.which(program) or places[0], *filter(os.path.isfile, arguments)]
