"""Every element type, found by any of the names that people use for it."""

import re
import unicodedata
from typing import Any

from labkit.errors import LabkitError
from labkit.formats.element_type import ElementType
from labkit.formats.integers import BOOLEAN, INTEGER_TYPES

ELEMENT_TYPES: tuple[ElementType, ...] = (*INTEGER_TYPES, BOOLEAN)

_BY_NAME = {name: kind for kind in ELEMENT_TYPES for name in (kind.name, *kind.other_names)}
_NAMESPACE = re.compile(r"^(\w*(::|\.))+")


def type_name(spelling: Any) -> str:
    """The text of a type that is given as text, as a class or as a dtype."""
    return spelling.__name__ if isinstance(spelling, type) else str(spelling)


def element_type(spelling: Any) -> ElementType:
    """The type that a name, or a NumPy, ml_dtypes or torch dtype, stands for.

    >>> import ml_dtypes
    >>> element_type("cutlass::uint1b_t"), element_type(ml_dtypes.int4), element_type(bool)
    (uint1, int4, bool)
    """
    if isinstance(spelling, ElementType):
        return spelling
    text = type_name(spelling)
    if text in _BY_NAME:
        return _BY_NAME[text]
    compact = "".join(unicodedata.normalize("NFKC", text[:200]).lower().split())
    name = _NAMESPACE.sub("", compact)
    if name not in _BY_NAME:
        known = ", ".join(kind.name for kind in ELEMENT_TYPES)
        raise LabkitError(f"{text[:60]!r} is not an element type. Choose from {known}.")
    return _BY_NAME[name]
