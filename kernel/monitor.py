"""The whole privileged interface: what each kind of worker may ask, and who answers.

A request that is not in its worker's table ends the conversation.
"""

from collections.abc import Mapping

from lockgate.capabilities import blobs, mcp, memory, requests, shell
from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.values import Value
from lockgate.kernel import parts
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.jobs import Job, replying

MAX_STOPPED = 50
"""A tool that has been denied this often is probing, and each denial is a ledger row."""

Table = Mapping[type, str]
"""Each handler is named as "module:function", and is loaded when it is first asked for."""

STREAMS: Table = {
    requests.Stage: "jobs:Job.stage",
    requests.Read: "jobs:Job.read",
    requests.Close: "jobs:Job.close",
}
TOOL: Table = {
    **STREAMS,
    requests.Narrow: "calls.permits:Call.narrow",
    requests.OpenFile: "brokers.files:open_file",
    requests.ListFolder: "brokers.files:list_folder",
    requests.WriteFile: "brokers.files:write_file",
    requests.Fetch: "brokers.fetch:fetch",
    requests.CallService: "brokers.services:call_service",
    requests.Drive: "driver_table:drive",
    requests.Submit: "brokers.mail.sending:submit",
    memory.AddNote: "brokers.memory:add_note",
    memory.FindNotes: "brokers.memory:find_notes",
    memory.RemoveNote: "brokers.memory:remove_note",
    shell.RunCommand: "brokers.shell:run_command",
}
MODEL: Table = {
    **STREAMS,
    requests.ChooseRoute: "brokers.models:choose_route",
    requests.AskModel: "brokers.models:ask_model",
}
MCP: Table = {
    **STREAMS,
    mcp.ExchangeLines: "mcp.instances:ServerJob.exchange_lines",
    mcp.PostMcp: "mcp.instances:ServerJob.post",
}
AGENT: Table = {
    **MODEL,
    requests.CallTools: "runs.run:Run.call_tools",
    blobs.Put: "runs.run:Run.use_blobs",
    blobs.Get: "runs.run:Run.use_blobs",
    blobs.ListBlobs: "runs.run:Run.use_blobs",
    blobs.Remove: "runs.run:Run.use_blobs",
    requests.Say: "runs.run:Run.say",
}


async def answer(table: Table, job: Job, request: requests.Request) -> Value:
    if type(request) not in table:
        raise ProtocolError(f"{request.kind} is not part of its job")
    if isinstance(job, Call) and len(job.stopped) >= MAX_STOPPED:
        raise ProtocolError(f"it was denied {MAX_STOPPED} times")
    work = parts.handler(table[type(request)])(job, request)
    return await replying(job, work, job.stop if isinstance(job, Call) else None)
