"""Element types and the codecs between values and bits."""

from labkit.formats.bitstream import bytes_needed
from labkit.formats.element_type import ElementType, Overflow
from labkit.formats.integers import IntegerType
from labkit.formats.spellings import ELEMENT_TYPES, element_type

__all__ = [
    "ELEMENT_TYPES",
    "ElementType",
    "IntegerType",
    "Overflow",
    "bytes_needed",
    "element_type",
]
