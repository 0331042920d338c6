"""Takes back a standing answer, or a judge's classification of a tool, and records that."""

from lockgate.capabilities.control import RevokeStanding, Unclassify
from lockgate.capabilities.failures import Misuse
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front


async def revoke_standing(kernel: Kernel, front: Front, command: RevokeStanding) -> None:
    with kernel.store.database.transaction():
        if not kernel.store.blobs.remove("standing", id := command.id.strip().lower()):
            raise Misuse(f"there is no standing answer {command.id!r}; `lockgate approvals` lists them")
        kernel.store.ledger.append(None, "revoke", {"id": id})


async def unclassify(kernel: Kernel, front: Front, command: Unclassify) -> None:
    with kernel.store.database.transaction():
        if not kernel.store.blobs.remove("classification", command.definition):
            raise Misuse("no tool has been classified under that definition")
        kernel.store.ledger.append(None, "unclassified", {"definition": command.definition})
