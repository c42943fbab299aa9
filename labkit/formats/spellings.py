"""Every element type, found by any of the names that people use for it."""

import re
import unicodedata
from typing import Any, TypeVar

from labkit.errors import LabkitError
from labkit.formats.element_type import ElementType
from labkit.formats.integers import BOOLEAN, INTEGER_TYPES
from labkit.formats.minifloats import FLOAT_TYPES, FloatType

ELEMENT_TYPES: tuple[ElementType, ...] = (*INTEGER_TYPES, BOOLEAN, *FLOAT_TYPES)

Kind = TypeVar("Kind", bound=ElementType)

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
    return _look_up(spelling, ELEMENT_TYPES, "an element type")


def float_type(spelling: Any) -> FloatType:
    """The same, for the floating-point types alone.

    >>> float_type("torch.float8_e4m3fn"), float_type("cutlass::float_ue8m0_t")
    (e4m3, e8m0)
    """
    return _look_up(spelling, FLOAT_TYPES, "a floating-point format")


def _look_up(spelling: Any, choices: tuple[Kind, ...], what: str) -> Kind:
    text = type_name(spelling)
    found: Any = spelling if isinstance(spelling, ElementType) else _BY_NAME.get(text)
    name = text
    if found is None:
        compact = "".join(unicodedata.normalize("NFKC", text[:200]).lower().split())
        name = _NAMESPACE.sub("", compact).replace("-", "_")
        found = _BY_NAME.get(name)
    # As text, float8_e4m3 is what people call the usual format. The ml_dtypes type is another.
    if name == "float8_e4m3" and (not isinstance(spelling, str) or "ml_dtypes" in text):
        raise LabkitError(
            "ml_dtypes' float8_e4m3 has infinities and ends at 240, which no GPU format does. "
            'Use float8_e4m3fn, here called "e4m3".'
        )
    if found is None or (choices is FLOAT_TYPES and not isinstance(found, FloatType)):
        known = ", ".join(kind.name for kind in choices)
        hint = " The fnuz formats have another bias: convert through float32." * ("fnuz" in name)
        raise LabkitError(f"{text[:60]!r} is not {what}. Choose from {known}.{hint}")
    return found
