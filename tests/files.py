"""Where the tests' inputs are."""

import json
from fractions import Fraction
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CASES = ROOT / "instances" / "cases"
BENCH = ROOT / "instances" / "bench"
SAMPLES = ROOT / "tests" / "samples"
INPUTS = ROOT / "tests" / "inputs"
TWO_DRUGS = CASES / "two-drugs.json"
DATA = ROOT.parent / "shared" / "data"

needs_public_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data is not here")

_ANSWERS = [line.split("\t") for line in (CASES / "answers.tsv").read_text().splitlines()[1:]]
OPTIMA = {name: Fraction(optimum) for name, optimum, _ in _ANSWERS}
MARKOV_OPTIMA = {name: Fraction(best) for name, _, best in _ANSWERS if best}


def two_drugs(**changes):
    return {**json.loads(TWO_DRUGS.read_text()), **changes}
