"""Runs one target under atheris, in this process, keeping what it learns and finds in .fuzz/."""

import hashlib
import random
import re
import sys
from pathlib import Path

import fuzz
from fuzz import findings

OUTPUT = Path(".fuzz")
MAX_INPUT = 16_384
SECONDS_PER_INPUT = 10

_GUIDING = ["lockgate", "fuzz", "h11", "idna", "tomllib"]
_VALUE = re.compile(rb'"(?>(?:[^"\\\n]|\\.)*)"|-?[0-9][0-9.]*|true|false|null|\[[^][]*\]|\{[^{}]*\}')
_AWKWARD = rb"""
    null true false 0 1 -1 1.0 0.5 1e999 NaN nan -Infinity 99999999999999999999999 1979-05-27 [] {} [[]] {"a":{}}
    "" "." ".." "/" "~" "*" "\u0000" "\n" "\u001b[2J" "\u202e" "\u00df" "\ud800"
""".split()


def swap_value(data: bytes, chance: random.Random) -> bytes:
    """Changing bytes seldom leaves JSON or TOML well formed. Changing a whole value does."""
    values = list(_VALUE.finditer(data))
    if not values:
        return data
    old = chance.choice(values)
    new = chance.choice((chance.choice(_AWKWARD), chance.choice(values)[0]))
    return data[: old.start()] + new + data[old.end() :]


def drive(name: str, seconds: int) -> None:
    import atheris  # type: ignore[import-untyped, import-not-found, unused-ignore]

    with atheris.instrument_imports(include=_GUIDING):
        target = fuzz.load(name)

    def one_input(data: bytes) -> None:
        try:
            target.run(data)
        except Exception:
            # libFuzzer uses the same name, but can exit without saving it.
            (OUTPUT / name / "findings" / f"crash-{hashlib.sha1(data).hexdigest()}").write_bytes(data)
            raise

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        chance = random.Random(seed)
        if chance.random() < 0.5 and (swapped := swap_value(data, chance)) != data:
            return swapped[:most]
        return bytes(atheris.Mutate(data, most))

    seeds = [*target.seeds(), *(file.read_bytes() for file in findings.kept(name))]
    flags = [f"-max_total_time={seconds}", f"-max_len={MAX_INPUT}", f"-timeout={SECONDS_PER_INPUT}"]
    flags += ["-verbosity=0", "-print_final_stats=1", *_prepared(OUTPUT / name, seeds)]
    atheris.Setup([sys.argv[0], *flags], one_input, custom_mutator=mutate)
    atheris.Fuzz()


def _prepared(folder: Path, seeds: list[bytes]) -> list[str]:
    """Lays out the target's folder, and gives the arguments that name its parts."""
    corpus, found, words = (folder / part for part in ("corpus", "findings", "words"))
    corpus.mkdir(parents=True, exist_ok=True)
    found.mkdir(exist_ok=True)
    for seed in seeds:
        (corpus / hashlib.sha256(seed).hexdigest()).write_bytes(seed)
    # pydantic and `re` compare names in compiled code, where the fuzzer cannot watch and learn them.
    names = sorted({*re.findall(rb"[A-Za-z_-]{3,32}", b" ".join(seeds))})
    words.write_bytes(b"".join(b'"%s"\n' % name for name in names))
    return [f"-artifact_prefix={found}/", f"-dict={words}", str(corpus)]


if __name__ == "__main__":
    drive(sys.argv[1], int(sys.argv[2]))
