"""Numbers as people type them into a box, or paste them from Python, C or a spreadsheet."""

import re
import unicodedata

from labkit.errors import LabkitError

MAX_CHARACTERS = 20_000

_TYPOGRAPHY = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\ufeff": "", "\u200b": "", '"': "", "'": ""}
)
_WRAPPER = re.compile(r"\b(?:\w{1,9}\.)?(?:array|tensor)(?=\()|\b(?:dtype|device)=[\w.:]+")
_NUMPY_SCALAR = re.compile(r"\b(?:np|numpy)\.\w{1,12}\(([^()]{1,80})\)|\bnp\.(true|false)_")
_C_SUFFIX = re.compile(r"(?<=[\d.])(?:f|ul{0,2}|l{1,2})$")
_C_HEX_SUFFIX = re.compile(r"(?:ul{0,2}|l{1,2})$")
_TRUTH = {"true": 1, "false": 0}


def read_numbers(text: str) -> list[float] | list[list[float]]:
    """A vector or, where brackets, lines or semicolons make rows, a matrix.

    >>> read_numbers("1, -2 0x7"), read_numbers("array([[1, 0], [0, 1]], dtype=int8)")
    ([1, -2, 7], [[1, 0], [0, 1]])
    """
    if len(text) > MAX_CHARACTERS:
        raise LabkitError(
            f"The box takes {MAX_CHARACTERS:,} characters, but has {len(text):,}. "
            "For more values, call lk.pack in a cell."
        )
    text = _WRAPPER.sub("", unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).lower())
    text = _NUMPY_SCALAR.sub(r"\1\2", text)
    if re.search(r"[\[{(]", text):
        row_end = r"[\]});]"  # a line break only wraps a long row
    else:
        row_end = r"[\n\r]" if re.search(r"[\n\r]", text.strip()) else ";"
    lines = [re.findall(r"[^\s,;\[\]{}()]+", line) for line in re.split(row_end, text)]
    rows = [[_read_number(word) for word in line] for line in lines if line]
    lengths = sorted({len(row) for row in rows})
    if len(lengths) > 1:
        raise LabkitError(
            f"Rows must be equally long, but one has {lengths[0]} values and another {lengths[-1]}."
        )
    if len(rows) == 1 or lengths == [1]:
        return [number for row in rows for number in row]
    return rows


def _read_number(word: str) -> float:
    if word in _TRUTH:
        return _TRUTH[word]
    try:
        if re.match(r"[+-]?0[xb]", word):
            return int(_C_HEX_SUFFIX.sub("", word), 0)
        digits = _C_SUFFIX.sub("", word)
        return int(digits) if digits.lstrip("+-").isdigit() else float(digits)
    except ValueError:
        raise LabkitError(
            f"{word[:40]!r} is not a number. Type values such as 1, -2, 0x7, with ; between rows."
        ) from None
