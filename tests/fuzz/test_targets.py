"""Every fuzz target runs on its seeds without atheris, and its oracle notices a fault."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from lockgate.capabilities import frames, handles, urls
from lockgate.kernel.brokers import model_body, model_usage
from lockgate.sandbox import disk
from lockgate.workers.drivers.calendar import lines
from lockgate.workers.drivers.proxy import routing
from lockgate.workers.policy import load

ROOT = Path(__file__).parents[2]
NAMES = sorted(path.stem for path in (ROOT / "fuzz" / "targets").glob("[a-z]*.py"))
KEPT = sorted((ROOT / "fuzz" / "kept").glob("*/*"))


@pytest.fixture
def fuzz(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return importlib.import_module("fuzz")


def run_seeds(target):
    return [target.run(seed) for seed in target.seeds()]


def test_every_target_is_found(fuzz):
    assert fuzz.names() == NAMES != []


@pytest.mark.parametrize("name", NAMES)
def test_seeds_reach_past_the_checks_and_damaged_ones_find_nothing(fuzz, name):
    target = fuzz.load(name)
    assert any(run_seeds(target))
    for seed in target.seeds():
        middle = len(seed) // 2
        for damaged in (seed[:middle], seed[middle:], seed + seed, seed[:middle] + b"\xff" + seed[middle + 1 :]):
            target.run(damaged)


@pytest.mark.parametrize("name", ["frames", "messages", "policy"])
def test_every_seed_is_valid(fuzz, name):
    target = fuzz.load(name)
    assert [seed for seed in target.seeds() if not target.run(seed)] == []


@pytest.mark.parametrize("file", KEPT, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_a_kept_finding_stays_fixed(fuzz, file):
    assert fuzz.load(file.parent.name).run(file.read_bytes()) in (True, False)


def test_every_family_of_messages_is_fuzzed(fuzz):
    sources = "".join(file.read_text() for file in (ROOT / "capabilities").glob("*.py"))
    assert len(fuzz.load("messages").FAMILIES) == sources.count("= Codec(")


def lax_decode(codec, body):
    return codec.build().validate_json(body.replace(b"1.5", b"2"))


def open_through_links(path):
    descriptor = os.open(path, os.O_PATH)
    return descriptor, os.fstat(descriptor)


def match_by_suffix(pattern, other):
    return other.host.endswith(pattern.host.lstrip("*."))


def feed_with_no_memory(meter, data, feed=model_usage.Meter.feed):
    feed(meter, data + b"\n")


def run_a_command(*arguments):
    subprocess.run(["true"])


@pytest.mark.parametrize(
    ("name", "owner", "attribute", "fault", "noticed"),
    [
        ("messages", frames.Codec, "decode", lax_decode, "another parser"),
        ("urls", urls.HostPattern, "covers", match_by_suffix, "part of a label"),
        ("paths", disk, "open_file", open_through_links, "outside its folder"),
        ("bodies", model_body, "parsed_body", lambda data: json.loads(data.replace(b"caf", b"te")), "did not say"),
        ("usage", model_usage.Meter, "feed", feed_with_no_memory, "cutting the stream"),
        ("proxy", routing, "end_to_end", lambda headers, *_: [one for one in headers if one[0] != b"host"], "sent on"),
        ("policy", load, "table_of", run_a_command, "reached outside: subprocess"),
        ("invitations", lines, "_named", lambda line: (), "the scan missed"),
    ],
    ids=lambda value: value if value in NAMES else "",
)
def test_a_planted_fault_is_noticed(fuzz, monkeypatch, name, owner, attribute, fault, noticed):
    target = fuzz.load(name)
    monkeypatch.setattr(owner, attribute, fault)
    with pytest.raises(AssertionError, match=noticed):
        run_seeds(target)


def test_a_finding_is_minimised_saved_and_replayed(fuzz, monkeypatch, tmp_path, capsys):
    command = importlib.import_module("fuzz.__main__")
    monkeypatch.setattr(command.findings, "KEPT", tmp_path / "kept")
    monkeypatch.setattr(urls.HostPattern, "covers", match_by_suffix)
    (tmp_path / "input").write_bytes(b"a.long.example.com:8080")
    monkeypatch.setattr(sys, "argv", ["fuzz", "keep", "urls", str(tmp_path / "input")])
    assert command.main() == 1
    assert "part of a label" in capsys.readouterr().err
    (kept,) = command.findings.kept("urls")
    assert len(kept.read_bytes()) == 1


def test_a_target_that_is_ended_with_no_clean_up_leaves_no_folder(fuzz, monkeypatch, tmp_path):
    (tmp_path / "abrupt.py").write_text("import os, tempfile; open('made', 'w').write(tempfile.mkdtemp()); os._exit(0)")
    command = importlib.import_module("fuzz.__main__")
    monkeypatch.setattr(command.engine, "__name__", "abrupt")
    monkeypatch.setattr(sys, "argv", ["fuzz", "run", "paths"])
    monkeypatch.chdir(tmp_path)
    assert command.main() == 0
    assert not os.path.exists((tmp_path / "made").read_text())


def test_a_decoder_that_forgets_a_piece_is_noticed(fuzz, monkeypatch):
    monkeypatch.setattr(frames.FrameDecoder, "feed", lambda self, data: setattr(self, "_buffer", bytearray(data)))
    with pytest.raises(AssertionError, match="cutting the stream"):
        run_seeds(fuzz.load("frames"))


def test_a_table_that_trusts_any_signed_handle_is_noticed(fuzz, monkeypatch):
    target = fuzz.load("handles")
    run_seeds(target)
    monkeypatch.setattr(handles.HandleTable, "_live", lambda *arguments: None)
    with pytest.raises(AssertionError, match="not live was accepted"):
        run_seeds(target)


def test_one_command_replays_a_file(fuzz, tmp_path):
    command = [sys.executable, "-m", "fuzz", "replay", "handles", tmp_path / "input"]
    missing = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert missing.returncode == 2 and "cannot read" in missing.stderr
    (tmp_path / "input").write_bytes(fuzz.load("handles").seeds()[0])
    assert "accepted" in subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
