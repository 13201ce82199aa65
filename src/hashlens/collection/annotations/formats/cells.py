"""The text of a table cell: lists of labels, and escaping against formula injection."""

import ast
import re
from functools import lru_cache
from urllib.parse import quote, unquote

from hashlens.collection.storage.label_names import normalize_label

_INDICATOR_WORDS = {
    **dict.fromkeys(("true", "yes", "y", "x", "wahr", "vrai"), 1),
    **dict.fromkeys(("false", "no", "n", "falsch", "faux"), 0),
}
_PERCENT_ENCODED = "bytes:"
_ERROR_VALUE = re.compile(r"#(N/A|NV|N/D|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|WERT|BEZUG)!|(NAME|NOM)\?)|Err:\d{3}")
_LIST = re.compile(r"""\[[^;]*\]|[({]\s*['"][^;]*[)}]|\(\)|set\(\)""")
_LABEL_SEPARATOR = re.compile("[;\r\n]")
_QUOTED_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")
_NEEDS_APOSTROPHE = re.compile(rf"'*(?:[=+\-@]|{_PERCENT_ENCODED}|(?:{_ERROR_VALUE.pattern}|{_LIST.pattern})\Z)")
_NEEDS_PERCENT_ENCODING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]|\A\s|\s\Z")


def escape_spreadsheet_cell(cell: str) -> str:
    """Return `cell` in a form that a spreadsheet and our reader treat as text, and that survives a UTF-8 file.

    >>> escape_spreadsheet_cell("=1+1"), escape_spreadsheet_cell("caf\\udce9.jpg")
    ("'=1+1", 'bytes:caf%E9.jpg')
    """
    if _NEEDS_PERCENT_ENCODING.search(cell):
        return _PERCENT_ENCODED + quote(cell, errors="surrogateescape")
    return f"'{cell}" if _NEEDS_APOSTROPHE.match(cell) else cell


def unescape_spreadsheet_cell(cell: str) -> str:
    """Invert `escape_spreadsheet_cell`. A spreadsheet's error value is a ValueError."""
    if _ERROR_VALUE.fullmatch(cell):
        raise ValueError(f"{cell} is a spreadsheet's error value. Correct the formula, or clear the cell.")
    if cell.startswith(_PERCENT_ENCODED):
        return unquote(cell.removeprefix(_PERCENT_ENCODED), errors="surrogateescape")
    return cell[1:] if cell.startswith("'") and _NEEDS_APOSTROPHE.match(cell) else cell


def split_labels(cell: str) -> tuple[str, ...]:
    """Return the normalized labels of a cell: joined by ";" or line breaks, or a list as Python or NumPy prints it.

    >>> split_labels("dog; cat") == split_labels("['dog', 'cat']") == split_labels("['dog' 'cat']") == ("dog", "cat")
    True
    """
    parts = _parse_list(cell) if _LIST.fullmatch(cell) else _LABEL_SEPARATOR.split(cell)
    return tuple(map(_parse_label, filter(None, map(str.strip, parts))))


def parse_number(cell: str) -> float:
    """Parse a number with a decimal point or comma."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        raise ValueError(f"Expected a number, got {cell!r}.") from None


@lru_cache
def parse_indicator(cell: str) -> int | None:
    """Return the 1, 0 or -1 in a cell of a table with one column per label; None for any other content."""
    try:
        return int(value) if (value := parse_number(cell)) in (1, 0, -1) else None
    except ValueError:
        return _INDICATOR_WORDS.get(cell.lower())


@lru_cache(maxsize=2**16)
def _parse_label(text: str) -> str:
    return normalize_label(unescape_spreadsheet_cell(text))


def _parse_list(cell: str) -> list[str]:
    content = cell.removeprefix("set")[1:-1].strip()
    if re.match(r"""(u|np\.str_\()?['"]""", content):
        try:
            strings = [ast.literal_eval(literal) for literal in _QUOTED_STRING.findall(content)]
        except SyntaxError:
            strings = []
        if not strings or re.sub(r"np\.str_|None|nan|[\s,()u]", "", _QUOTED_STRING.sub("", content)):
            raise ValueError(f"{cell[:60]!r} is not a valid list of labels.")
        # JSON writes a character beyond U+FFFF as a surrogate pair.
        return [text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass") for text in strings]
    parts = re.split(r"[\s,]+" if re.fullmatch(r"[\d\s,.]*", content) else ",", content)
    if len(parts) > 2 and set(parts) <= {"0", "1", "0.", "1.", "0.0", "1.0"}:
        raise ValueError(f"{cell[:60]!r} is a multi-hot vector without label names. Give each label its own column.")
    return parts
