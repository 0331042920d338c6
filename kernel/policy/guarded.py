"""Paths that a granted folder does not give.

Lockgate's policy, state and secrets are outside every grant, and the code that it runs is outside
every grant to write. Secret-looking files, and files that some other program will execute later,
need a grant that names them.
"""

import contextlib
import fnmatch
import os
import re
import shutil
import sys
from dataclasses import dataclass

from lockgate.capabilities.places import default_policy, default_state
from lockgate.capabilities.scopes import beneath
from lockgate.kernel.policy.load import Policy
from lockgate.sandbox import runtime_paths
from lockgate.sandbox.programs.autorun import Autorun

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
NOT_SECRET = ["*.example", "*.sample", "*.template", "*.dist", "*.pub"]

PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:\s|\\r|\\n)+(?:[\w+/]{40}|Proc-Type)")

_SYSTEM = ("/proc", "/sys", "/dev")


def anywhere(patterns: list[str]) -> re.Pattern[str]:
    choices = "|".join(re.escape(pattern).replace(r"\*", "[^/]*") for pattern in patterns)
    return re.compile(f"/(?:{choices})(?:/|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Guards:
    private: tuple[str, ...]
    identities: frozenset[tuple[int, int]]
    """Device and inode of the private files, which a hard link shares."""
    code: tuple[str, ...]
    secret_looking: re.Pattern[str]

    @classmethod
    def of(cls, policy: Policy, state: str) -> "Guards":
        named = [policy.path, default_policy(os.environ), default_state(os.environ), state]
        named += [secret.file for secret in policy.secrets()]
        private = tuple(os.path.realpath(path) for path in named if path is not None)
        code = [sys.prefix, sys.base_prefix, *runtime_paths()]
        code += policy.plugin_paths()
        # The address book vouches for people, so it is as much part of the guard as a plugin is.
        code += [policy.document.contacts.path] if policy.document.contacts else []
        for secret in policy.secrets():
            code += _command_files(secret.command or [], policy.folder)
        return cls(
            private=private + _SYSTEM,
            identities=frozenset(_identities(private)),
            code=tuple({os.path.realpath(path) for path in code}),
            secret_looking=anywhere(SECRET_LOOKING),
        )

    def is_private(self, path: str) -> bool:
        return _under_any(path, self.private)

    def is_code(self, path: str) -> bool:
        return _under_any(path, self.code)

    def runs_later(self, path: str) -> bool:
        """By its name alone. No file tool has any business in a repository's own folder."""
        return "/.git/" in f"{path.lower()}/" or Autorun().role(path, lambda other: False) is not None

    def looks_secret(self, path: str) -> bool:
        return self.secret_looking.search(path) is not None and not matches_name(path, NOT_SECRET)


def matches_name(path: str, patterns: list[str]) -> bool:
    name = os.path.basename(path).lower()
    return any(fnmatch.fnmatchcase(name, pattern.lower()) for pattern in patterns)


def _under_any(path: str, roots: tuple[str, ...]) -> bool:
    """Without regard to case, since some file systems have none."""
    folded = path.lower()
    return any(beneath(folded, root.lower()) for root in roots)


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
