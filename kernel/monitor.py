"""What each kind of worker may ask, and who answers. Any other request ends the conversation."""

import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from lockgate.capabilities import memory, requests, shell
from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.values import Value
from lockgate.kernel import driver_table
from lockgate.kernel.call import MAX_STOPPED, Call
from lockgate.kernel.jobs import Job, replying
from lockgate.kernel.requests import fetch, files, mail, models, services
from lockgate.kernel.requests import memory as notes
from lockgate.kernel.requests.shell import check_command, run_command

Table = Mapping[type, Callable[[Any, Any], Awaitable[Value]]]

STREAMS: Table = {requests.Stage: Job.stage, requests.Read: Job.read, requests.Close: Job.close}
_LOOKING: Table = {
    **STREAMS,
    requests.Narrow: Call.narrow,
    requests.OpenFile: files.open_file,
    requests.ReadFiles: files.read_files,
    requests.ListFolders: files.list_folders,
    requests.ListFolder: files.list_folder,
    requests.Fetch: fetch.fetch,
    memory.FindNotes: notes.find_notes,
}
"""A call that has asked only these can be run again."""
TOOL: Table = {
    **_LOOKING,
    requests.WriteFile: files.write_file,
    requests.CallService: services.call_service,
    requests.Drive: driver_table.drive,
    requests.Submit: mail.submit,
    memory.AddNote: notes.add_note,
    memory.RemoveNote: notes.remove_note,
    shell.RunCommand: run_command,
    shell.CheckCommand: check_command,
}
MODEL: Table = {**STREAMS, requests.ChooseRoute: models.choose_route, requests.AskModel: models.ask_model}


async def answer(table: Table, job: Job, request: requests.Request) -> Value:
    if type(request) not in table:
        raise ProtocolError(f"{request.kind} is not part of its job")
    work = functools.partial(table[type(request)], job, request)
    if not isinstance(job, Call):
        return await replying(job, work)
    if len(job.stopped) >= MAX_STOPPED:
        raise ProtocolError(f"it was denied {MAX_STOPPED} times")
    reads = isinstance(request, requests.Drive) and request.handle in job.only_reading
    job.effects += type(request) not in _LOOKING and not reads
    return await replying(job, work, job.stop)
