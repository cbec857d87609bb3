"""Fuzz readers, or the checker, with atheris: python scripts/fuzz.py TARGET [libFuzzer options]

The seeds are the project's own samples. Any error but our own is a find, and so is a certificate
that passes with a false claim. Add -max_total_time=SECONDS to end the run, or name the file of a
find to try it again. The first line of an input names one of the target's readers.
"""

import logging
import sys
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import atheris
from fuzzing.changes import mutated

with atheris.instrument_imports(include=["verilmdp"]):
    from fuzzing import certificates as fuzz_certificates
    from fuzzing import readers as fuzz_readers

    from verilmdp.model.errors import VerilmdpError

TARGETS = fuzz_readers.TARGETS | fuzz_certificates.TARGETS
SHARE_OF_BYTE_MUTATIONS = 0.15
# The corpus fills with inputs that are refused, and a false claim lies next to one that passes.
SHARE_FROM_SEEDS = 0.5


def mutate(seeds: list[bytes], content: bytes, most: int, chance: int) -> bytes:
    random = Random(chance)
    if random.random() < SHARE_FROM_SEEDS:
        content = random.choice(seeds)
    name, _, body = content.partition(b"\n")
    changed = mutated(body, random) if random.random() > SHARE_OF_BYTE_MUTATIONS else None
    return b"\n".join([name, changed or atheris.Mutate(body, most)])[:most]


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    logging.disable(logging.WARNING)
    warnings.simplefilter("error", RuntimeWarning)
    with TemporaryDirectory() as scratch:
        corpus, folder = Path(scratch, "corpus"), Path(scratch, "files")
        corpus.mkdir()
        folder.mkdir()
        readers = {name.encode(): own for name, own in TARGETS[sys.argv[1]](folder).items()}
        seeds = [b"\n".join([name, seed]) for name, own in readers.items() for seed in own.seeds]
        for number, seed in enumerate(seeds):
            (corpus / str(number)).write_bytes(seed)

        def try_one(content: bytes) -> None:
            name, _, body = content.partition(b"\n")
            if reader := readers.get(name):
                reader.path.write_bytes(body)
                with suppress(VerilmdpError):
                    reader.read(reader.path)

        given = sys.argv[2:]
        has_files = any(not word.startswith("-") for word in given)
        options = ["-timeout=10", "-max_len=16384", *given, *[str(corpus)] * (not has_files)]
        atheris.Setup([sys.argv[0], *options], try_one, custom_mutator=partial(mutate, seeds))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
