"""All that the kernel asks of a keeper, in one table."""

import functools

from lockgate.sandbox.peers import Peer, Table
from lockgate.workers.keeper import autorun_search, outcomes, taking_back
from lockgate.workers.keeper.folders import Folders


def serve(kernel: Peer) -> None:
    """Until the kernel closes the channel."""
    folders, undo = Folders(kernel), taking_back.TakingBack(kernel)
    table: Table = {
        "sizes": folders.sizes,
        "look": folders.look,
        "read_journal": functools.partial(outcomes.read_journal, kernel),
        "recover": functools.partial(outcomes.recover, kernel),
        "refusal": autorun_search.refusal,
        "prepare": undo.prepare,
        "compare": undo.compare,
        "write": undo.write,
        "report": undo.report,
        "show": functools.partial(taking_back.shown, kernel),
    }
    while True:
        kernel.answer(table, *kernel.receive())
