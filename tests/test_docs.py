import re
import shutil

import pytest
import write_reference

from tests.files import ROOT, two_drugs
from tests.pages import PAGES, blocks, run_page


@pytest.fixture
def _clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "instances", tmp_path / "instances")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_clone")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```" in page.read_text("utf-8")],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_the_examples_run_and_print_what_is_shown(page):
    run_page(page.read_text("utf-8"))


@pytest.mark.usefixtures("_clone")
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("python", "print(1.02)\n# -> 1.0"),
        ("python", "print(1001)\n# -> 1000"),
        ("python", "print(1)\nprint(2)\n# -> 1"),
        ("python", "def test_it():\n    assert False"),
        ("console", "$ verilmdp make codes --count 2\n...\n--"),
        ("console", "$ verilmdp solve"),
        ("console", "$ python scripts/certify_instances.py --no-such-option"),
        ("console", "$ pip list"),
        ("", "verilmdp claims"),
        ("bash", "ls"),
        ("csv never-written.csv", "step\n..."),
        ("csv instances/frogs/history.csv", "year,state"),
    ],
)
def test_a_wrong_example_fails(kind, body):
    with pytest.raises(AssertionError):
        run_page(f"```{kind}\n{body}\n```\n")


def test_the_reference_is_current():
    assert write_reference.PAGE.read_text("utf-8") == write_reference.page()


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    for page in ROOT.glob("docs/*.md"):
        assert f"(docs/{page.name})" in readme


def test_every_link_and_path_leads_somewhere():
    for page in PAGES:
        text = page.read_text("utf-8")
        for path in re.findall(r"(?<![\w/])(?:instances|scripts|tests|verilmdp)/[\w./*-]*\w", text):
            assert any(ROOT.glob(path)), (page.name, path)
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [
                    re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings
                ]
                assert anchor in anchors, (page.name, name, anchor)


def test_the_example_model_is_the_bundled_one(load):
    page = blocks((ROOT / "docs" / "models.md").read_text("utf-8"))
    (text,) = (block.text for block in page if block.language == "json")
    assert load(text).choices == load(two_drugs()).choices
