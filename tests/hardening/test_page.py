import re
from fractions import Fraction

from tests.files import ROOT
from verilmdp.model import limits

UNITS = {"": 1, "million": 10**6, "billion": 10**9, "MiB": 2**20, "GiB": 2**30}


def test_the_page_states_every_limit_as_it_is():
    page = (ROOT / "docs" / "limits.md").read_text("utf-8")
    rows = re.findall(r"\| (\S+) ?(\w*) \| `([A-Z_]+)` \|$", page, re.MULTILINE)
    stated = {(name, Fraction(size.replace(",", "")) * UNITS[unit]) for size, unit, name in rows}
    assert stated == {(name, Fraction(own)) for name, own in vars(limits).items() if name.isupper()}
