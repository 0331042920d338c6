"""Calls that the person's own commands make, such as undo and doctor."""

import contextlib
import os
from collections.abc import Iterator

from lockgate.capabilities.labels import Label
from lockgate.kernel.calls.permits import OwnersCall
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.gate.values import History
from lockgate.kernel.sessions import Record, Session, new_id
from lockgate.kernel.store.keys import Vault


@contextlib.contextmanager
def owners_call(kernel: Kernel, front: Front) -> Iterator[OwnersCall]:
    """Its session is never stored, and has the policy's own grants."""
    history = History(label=Label(level=kernel.policy.levels.lowest))
    record = Record(folder="/", grants=None, expires=None, audience=None, actor="", history=history)
    session = Session(kernel.store, new_id(), Vault(os.urandom(32)), record)
    call = OwnersCall(Context(kernel, session, front, attended=False), new_id())
    try:
        yield call
    finally:
        kernel.handles.revoke_call(call.id)
