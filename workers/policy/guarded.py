"""Works out which paths are guarded under a policy."""

import os
import re
from collections.abc import Iterable, Sequence

from lockgate.capabilities.compiling import Compile
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.guards import Guards
from lockgate.capabilities.policy import Secret
from lockgate.capabilities.scopes import beneath
from lockgate.sandbox.programs import autorun
from lockgate.workers.policy.disk import Disk
from lockgate.workers.policy.schema import Document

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


def guards_of(document: Document, secrets: Sequence[Secret], order: Compile, disk: Disk) -> Guards:
    named = [*order.private, *(secret.file for secret in secrets if secret.file)]
    code = [*order.prefixes, *document.plugin_paths]
    # The address book vouches for people, so it is as much part of the guard as a plugin is.
    code += [document.address_book] if document.address_book else []
    for secret in secrets:
        code += _command_files(secret.command, order, disk) if secret.command else []
    return Guards(
        private=(*map(disk.resolve, named), *_SYSTEM),
        identities=frozenset(filter(None, map(disk.identity, named))),
        code=tuple(sorted({*order.runtime, *map(disk.resolve, code)})),
        secret_looking=re.compile(f"(?i)/(?:{_choices(SECRET_LOOKING)})(?=/|$)"),
        not_secret=NOT_SECRET,
        autorun=autorun.by_name_alone(),
    )


def refuse_exposure(readable: Iterable[str], guards: Guards) -> None:
    """Workers read code straight from disk, and Landlock cannot hide a path inside a readable folder."""
    for code in readable:
        for private in guards.private:
            if beneath(private, code):
                raise Misuse(f"workers could read {private}, since it is inside their code at {code}; move it")


def _choices(patterns: Iterable[str]) -> str:
    """Each matches a last name, and looks behind for its folders. Those that start with * share one scan."""
    whole, endings = list[str](), list[str]()
    for pattern in patterns:
        folders, _, name = pattern.rpartition("/")
        behind = f"(?<=/{re.escape(folders)}/)" if folders else ""
        if name.startswith("*") and not folders:
            endings.append(re.escape(name[1:]))
        else:
            whole.append(behind + re.escape(name))
    return "|".join((*whole, f"[^/]*(?:{'|'.join(endings)})")).replace(r"\*", "[^/]*")


def _command_files(command: list[str], order: Compile, disk: Disk) -> list[str]:
    """The program, every place from which another could shadow it, and the scripts that it is given."""
    program, folder = command[0], os.path.dirname(order.path or "/")
    places = [os.path.join(folder, place, program) for place in os.get_exec_path(order.variables)]
    return [program, *places, *filter(disk.is_file, command[1:])]
