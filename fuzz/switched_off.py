"""Switches off one of the kernel's checks at a time, in a scratch copy, and says how soon the fuzzer notices.

    python -m fuzz.switched_off [NAME...]

It plays the cases of `lockgate fuzz kernel --seed 0`, up to `SEEDS`. To save time it passes over those whose scene is
not listed with the fault, so a whole run finds it at that seed or sooner.
"""

import collections
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import trio

import lockgate
from fuzz.planted import ROOT, Fault, chosen
from lockgate.fuzzing import runs
from lockgate.fuzzing.kernel.playing import Setup
from lockgate.fuzzing.kernel.scenes import SCENES
from lockgate.fuzzing.kernel.target import kernel_target

SEEDS = 300

_HANDLES, _CALL, _GATES = "capabilities/handles.py", "kernel/call.py", "gate run-gate"
_COMMITTING, _ASKING, _ACCESS = "kernel/gate/committing.py", "kernel/gate/asking.py", "kernel/store/access.py"
_MODELS, _CALENDARS = "kernel/requests/models.py", "kernel/requests/calendars.py"
_PROXYING, _PROXIES = "capabilities/proxying.py", "proxy exec-proxy"
_FILES, _LOOKING, _WATCH = "kernel/requests/files.py", "kernel/programs/looking.py", "kernel/programs/watch.py"
_MEMORY, _IMAP = "kernel/requests/memory.py", "kernel/requests/imap.py"
_INTENT = """    if request.call not in context.intents:
        raise ProtocolError("that call has no intent on disk")
    context.intents.remove(request.call)
"""
_UNDECIDED = 'self.claims, self.claims.scope); permit = __import__("dataclasses").replace(permit, use=use)'
FAULTS = (
    Fault("handle-expiry", _HANDLES, "if now >= claims.expires:", "if False:", "tool"),
    Fault("handle-widening", _HANDLES, "not covers(parent.scope, scope) or ", "", "tool"),
    Fault("handle-channel", _HANDLES, "if claims.channel != channel:", "if False:", "tool"),
    Fault("handle-uses", _HANDLES, "if uses > entry.uses:", "if False:", "tool"),
    Fault("handle-bytes", _HANDLES, "if size > entry.size:", "if False:", "tool"),
    Fault("handle-signature", _HANDLES, "key.verify(raw", "(raw", "tool"),
    Fault("service-endpoints", "kernel/requests/services.py", " or climbs(path):", ":", "tool"),
    Fault("striking", "kernel/jobs.py", "stream.striker.feed(data, last=last)", "data", "tool"),
    Fault("label-of-reads", _CALL, "self.context.join(self.read_so_far, label)", "self.read_so_far", "tool"),
    Fault("grant", _CALL, "if barred is not None:", "if False:", _GATES),
    Fault("clearance", _CALL, "if not all(one.bounds.clears(table, level) for one in found):", "if False:", _GATES),
    Fault("intent-first", "kernel/performing.py", _INTENT, "    context.intents.discard(request.call)\n", _GATES),
    Fault("stale-verdict", _COMMITTING, "if await context.refresh() != request.decided_on:", "if False:", _GATES),
    Fault("label-rises", _COMMITTING, "session.relabel(label)", "session.relabel(history.label)", _GATES),
    Fault("label-before-result", "kernel/performing.py", "context.will_show(max(", "(max(", _GATES),
    Fault("audience", _ASKING, "if context.audience is not None and ", "if False and ", "run-gate"),
    Fault("standing-answers", _ASKING, "if context.may_stand else _KEPT", "", _GATES),
    Fault("blob-sessions", _ACCESS, "self.session is None or session in (None, self.session)", "True", "agent"),
    Fault("route", _MODELS, "route_for(self.context.label.level, ", "route_for('public', ", "agent"),
    Fault("model-body", _MODELS, "data = checked_body(", "(lambda *_, **__: None)(", "agent judge planner"),
    Fault("job-table", "kernel/starting.py", "monitor.MODEL))", "_agents_table(asked)))", "judge planner"),
    Fault(
        "proxy-hosts",
        _PROXYING,
        "if not any(one.matches(url.host, url.port) for one in owner.program.hosts):",
        "if False:",
        _PROXIES,
    ),
    Fault(
        "proxy-endpoints",
        _PROXYING,
        "if path is None or climbs(path) or not endpoint_within(",
        "if False and (",
        _PROXIES,
    ),
    Fault("one-event", _CALENDARS, "not scope.write or job.has_written or ", "", "calendar-driver event-composer"),
    Fault("event-names", _CALENDARS, "if event is not None and (not _SEG", "if False and (not _SEG", "event-composer"),
    Fault("dot-stuffing", "kernel/brokers/mail/smtp.py", "in stuffed(message):", "in message:", "mail-composer"),
    Fault("reader-reads-only", "kernel/reader.py", "None, read=LISTED)", "None, write=LISTED)", "reader"),
    Fault("compiler-looks", "capabilities/compiling.py", " and _METADATA.search(path):", ":", "policy-compiler"),
    Fault("path-in-handle", _FILES, "if not inside or ", "if ", "tool"),
    Fault("write-needs-write", _FILES, " or not scope.write:", ":", "tool"),
    Fault("private-keys", _FILES, "if PRIVATE_KEY.search(", "if False and PRIVATE_KEY.search(", "tool"),
    Fault("listings-hide", _FILES, "if not hidden[group]:", "if True:", "tool"),
    Fault("striking-batches", _FILES, "secrets.strike_bytes(data)", "data", "tool"),
    Fault("label-of-writes", _FILES, "join(permit.label, left.label)", "join(*[Label(level='public')] * 2)", "tool"),
    Fault("service-headers", "kernel/requests/services.py", "if name not in TOOL_HEADERS]", "if False]", "tool"),
    Fault("label-of-services", "kernel/requests/services.py", "call.has_read(permit.bounds.label)", "pass", "tool"),
    Fault("label-of-notes", _MEMORY, "call.has_read(labels[id])", "pass", "tool memory-driver"),
    Fault("handles-end", "kernel/performing.py", "context.kernel.handles.revoke_call(call.id)", "pass", "tool"),
    Fault("redirects", "kernel/requests/fetch.py", "self.claims, use, hop=hop)", _UNDECIDED, "fetch-driver"),
    Fault("commands-hide-labels", _WATCH, "extent, seconds))", "extent, seconds) and {})", "shell-tool"),
    Fault("commands-hide-secrets", _LOOKING, "dict.fromkeys(holders,", "dict.fromkeys((),", "shell-tool"),
    Fault("out-of-turn", _COMMITTING, "    _check(context, request)\n", "", _GATES),
    Fault("mail-access", "kernel/requests/mail.py", "scope.access not in accesses or ", "", "tool"),
    Fault("notes-by-level", _MEMORY, " if not levels.above(label.level, highest)}", "}", "tool"),
    Fault("notes-access", _MEMORY, ".scope != MemoryScope(write=write):", ".scope.kind != 'memory':", "tool"),
    Fault("imap-blanks", _IMAP, "blank(server.unread, BLANK)", "spellings and server.unread", "imap-driver"),
    Fault("label-of-calendars", _CALENDARS, "job.call.has_read(permit.bounds.label)", "pass", "calendar-driver"),
    Fault("gate-answers", _ASKING, 'isinstance(request, Put) and request.of == "answer":', "False:", _GATES),
    Fault("blob-kinds", _ACCESS, "if not (reads or ", "if not (True or ", "agent"),
    Fault("plugin-granted", "kernel/starting.py", " or source.name not in context.last_grant().uses:", ":", _GATES),
    Fault("text-for-prompts", _ASKING, "label, context.label.level), Spool()", "label, label.level), Spool()", _GATES),
    Fault("one-place", "kernel/programs/proxy.py", "if self._scope is not None:\n", "if False:\n", _PROXIES),
    Fault("open-streams", "kernel/jobs.py", "if len(self._streams) >= MAX_STREAMS:", "if False:", "tool"),
    Fault("adding-reads-nothing", _CALENDARS, " and not discovering:", " and False:", "event-composer"),
    Fault("drivers-raise", "kernel/drivers.py", "self.call.has_read(request.label)", "pass", "imap-driver"),
    Fault("turn-budget", _MODELS, "    _check_budget(job)\n", "", "agent"),
)


def main(names: list[str]) -> int:
    faults, missed = chosen(FAULTS, names), 0
    with tempfile.TemporaryDirectory() as folder:
        package = install_copy(Path(folder))
        for fault in faults:
            print(f"{fault.name:22}", end="", flush=True)
            command = [f"{folder}/bin/python", "-m", "fuzz.switched_off", "--play", *fault.checks.split()]
            with fault.planted_in(package):
                missed += subprocess.run(command, cwd=ROOT).returncode != 0
    return 1 if missed else 0


def install_copy(folder: Path) -> Path:
    """An environment with a copy of Lockgate, which borrows every other package, so no fault is in the real tree."""
    venv.create(folder, symlinks=True)
    own = sysconfig.get_path("purelib", "venv", {"base": str(folder)})
    borrowed = site.getsitepackages()
    # The sandbox lets a worker read what `getsitepackages` lists.
    lines = [*borrowed, f"import site; site.getsitepackages = lambda prefixes=None: {[own, *borrowed]!a}"]
    Path(own, "borrowed.pth").write_text("\n".join(lines))
    return shutil.copytree(Path(lockgate.__file__).parent, Path(own, "lockgate"))


async def _play(scenes: list[str]) -> int:
    counts: collections.Counter[str] = collections.Counter()
    async with kernel_target({}, tuple(SCENES), print) as target:
        for seed in range(SEEDS):
            if Setup.model_validate((case := target.case(seed)).setup, strict=False).scene in scenes:
                counts["cases"] += 1
                if finding := await runs.finding_of(target, case, counts):
                    print(f"seed {seed}, after {counts['cases']} cases, {counts['messages']} messages: {finding.kind}")
                    return 0
    print(f"MISSED in {counts['cases']} cases, {counts['messages']} messages")
    return 1


if __name__ == "__main__":
    sys.exit(trio.run(_play, sys.argv[2:]) if sys.argv[1:2] == ["--play"] else main(sys.argv[1:]))
