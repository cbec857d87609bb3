"""Find the formulas of an .xlsx sheet that no program has calculated.

Libraries that write workbooks store no value for a formula, or a 0 with a mark that asks for
recalculation. Calamine gives the stored value alone.
"""

import io
import posixpath
import re
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from verilmdp.model.errors import InputError

_BOOK, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_FORMULA = re.compile(rb"[<:]f[ >/]")
_ADDRESS = re.compile(r"([A-Z]{1,3})([0-9]{1,7})")


def uncalculated_cells(content: bytes, name: str) -> dict[int, list[int]]:
    """By row from 1, their columns from 0."""
    if not is_zipfile(io.BytesIO(content)):
        return {}
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            if _BOOK not in archive.namelist():
                return {}
            book, links = (ElementTree.fromstring(archive.read(each)) for each in (_BOOK, _LINKS))
            sheet = archive.read(_part(book, links, name))
        asked = (each.get("fullCalcOnLoad") for each in book.iterfind("{*}calcPr"))
        return _cells(sheet, bool({"1", "true"} & set(asked))) if _FORMULA.search(sheet) else {}
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"cannot read it as a workbook: {error}") from None


def _part(book: ElementTree.Element, links: ElementTree.Element, name: str) -> str:
    sheet = {each.get("name"): each for each in book.iterfind(".//{*}sheet")}[name]
    link = [value for key, value in sheet.items() if key.endswith("}id")][-1]
    target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _cells(sheet: bytes, is_stale: bool) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    line = 0
    for _, row in ElementTree.iterparse(io.BytesIO(sheet)):
        if row.tag.rpartition("}")[2] != "row":
            continue
        line, column = min(int(row.get("r", line + 1)), 2**20), -1
        for cell in row:
            address = _ADDRESS.fullmatch(cell.get("r", ""))
            column = _column(address[1]) if address else column + 1
            if cell.find("{*}f") is not None:
                value = cell.findtext("{*}v")
                is_text = cell.get("t") == "str" and value is not None
                if not (value or is_text) or (is_stale and value == "0"):
                    found.setdefault(line, []).append(column)
        row.clear()
    return found


def _column(letters: str) -> int:
    return sum(26**at * (ord(letter) - 64) for at, letter in enumerate(reversed(letters))) - 1
