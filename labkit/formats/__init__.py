"""Element types and the codecs between values and bits."""

from labkit.formats.bitstream import bytes_needed
from labkit.formats.codes import as_codes, decode
from labkit.formats.element_type import ElementType, Overflow
from labkit.formats.integers import IntegerType
from labkit.formats.minifloats import FLOAT_TYPES, FloatType
from labkit.formats.rounding import Conversion, Rounding, rounding_mode
from labkit.formats.spellings import ELEMENT_TYPES, element_type, float_type
from labkit.lazy import on_first_use

__all__ = [
    "ELEMENT_TYPES",
    "FLOAT_TYPES",
    "Conversion",
    "ElementType",
    "FloatType",
    "IntegerType",
    "Overflow",
    "Rounding",
    "as_codes",
    "bytes_needed",
    "decode",
    "element_type",
    "float_type",
    "rounding_mode",
]

__getattr__ = on_first_use(__name__)
