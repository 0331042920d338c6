"""Calls that the person's own commands make, such as undo and doctor. The policy bounds them, and no grant or gate."""

import contextlib
import os
from collections.abc import Iterator

import trio

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.gating import Perform, Writes
from lockgate.capabilities.handles import Claims
from lockgate.capabilities.labels import Label
from lockgate.capabilities.proxying import ConnectionScope
from lockgate.capabilities.scopes import Scope
from lockgate.capabilities.stored.record import Record, Remembered, new_id
from lockgate.kernel.call import Call
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.permit import Permit
from lockgate.kernel.sessions import Session
from lockgate.kernel.store.keys import KEY_BYTES, Vault
from lockgate.kernel.surveying import survey

SECONDS = 3_600


class OwnersCall(Call):
    by_owner = True

    def claim(self, scope: Scope) -> Claims:
        return self.present(self.mint(scope, SECONDS))

    async def permit(self, claims: Claims, use: Scope | ConnectionScope, **details: object) -> Permit:
        await self.context.refresh()
        if (bounds := survey(self.context, use).bounds).barred is not None:
            raise Refuse("denied", bounds.barred)
        return Permit(use, self.context.grant(), bounds, self.read_so_far)

    async def check_words(self, question: Writes, new: object = b"", old: object = b"") -> None:
        """They are the person's own."""

    def stop(self, rule: str, reason: str, target: str = "") -> Refuse:
        return Refuse("denied", reason)


def unstored(kernel: Kernel, record: Record, id: str = "") -> Session:
    return Session(kernel.store, id, Vault(os.urandom(KEY_BYTES)), record)


@contextlib.contextmanager
def owners_call(kernel: Kernel, front: Front) -> Iterator[OwnersCall]:
    """Its session is never stored, and has the policy's own grants. It gets as long as a tool's call."""
    history = Remembered(label=Label(level=kernel.table.levels.lowest))
    record = Record(folder="/", grants=None, expires=None, audience=None, actor="", history=history)
    context = Context(kernel, unstored(kernel, record, new_id()), front)
    call = OwnersCall(context, Perform.model_construct(call=new_id()), 0)  # type: ignore[call-arg]
    try:
        with trio.fail_after(seconds := kernel.table.limits.tool_seconds):
            yield call
    except trio.TooSlowError:
        raise Refuse("unreachable", f"it took longer than {seconds} s") from None
    finally:
        kernel.handles.revoke_call(call.id)
