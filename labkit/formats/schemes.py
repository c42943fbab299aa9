"""A scheme: the type of the codes, and the rule that chooses their scales."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

import numpy as np

from labkit.errors import LabkitError
from labkit.formats.integers import PACK_BY_SIGN, IntegerType
from labkit.formats.minifloats import E2M1, E4M3, E8M0, FloatType
from labkit.formats.scales import SCALINGS
from labkit.formats.spellings import element_type

# scale_rules.py says what each of these does.
Rule = Literal["largest", "range", "mean", "mx_down", "mx_up", "nvfp4"]

_MX_RULES: dict[str, Rule] = {"down": "mx_down", "floor": "mx_down", "up": "mx_up", "ceil": "mx_up"}
_ARGUMENTS_OF = {
    "nvfp4": '"e2m1", "nvfp4"',
    "mxfp6": '"e2m3", "mx"',
    "mxfp8": '"e4m3", "mx"',
}


@dataclass(frozen=True, eq=False)
class Scheme:
    """What a user's keywords ask for, all but the blocks. Equal keywords give the same object.

    >>> Scheme.checked("Ternary", "row")
    Scheme(kind=int2, scale='row', rule='mean')
    """

    kind: FloatType | IntegerType
    scale: str
    rule: Rule

    @staticmethod
    def checked(
        format: Any, scale: Any, zero_point: Any = False, scale_rounding: Any = "down"
    ) -> "Scheme":
        if not isinstance(scale, str):
            raise _unknown_scale(scale)
        if not isinstance(zero_point, bool | np.bool_):
            raise LabkitError(
                f"zero_point is True or False, but got {zero_point!r:.60}. For zero points of your "
                "own, use Quantized.from_parts."
            )
        name = format if isinstance(format, str) else element_type(format).name
        return _scheme_called(name, scale, bool(zero_point), str(scale_rounding))

    @property
    def format(self) -> str:
        return "ternary" if self.rule == "mean" else self.kind.name

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value, less `offset`. Only a zero point uses int4's -8."""
        highest = self.kind.max - self.offset
        return -highest - (self.rule == "range"), highest

    @property
    def offset(self) -> int:
        """Unsigned codes are worked out as signed ones, and then raised by this much."""
        return 0 if self.kind.signed else 1 << (self.kind.bits - 1)

    @property
    def keeps_specials(self) -> bool:
        """Whether NaN and infinity have codes. If not, they make their block's scale NaN."""
        return isinstance(self.kind, FloatType) and self.kind.nan_code is not None

    @property
    def scale_type(self) -> FloatType | None:
        """The type of packed scales; None for float32."""
        return E8M0 if self.scale == "mx" else E4M3 if self.scale == "nvfp4" else None


_shared_scheme = cache(Scheme)


@lru_cache(maxsize=256)
def _scheme_called(format: str, scale: str, zero_point: bool, scale_rounding: str) -> Scheme:
    name, scaling = format.strip().lower(), scale.strip().lower()
    if name in _ARGUMENTS_OF:
        raise LabkitError(
            f"{name} is a format together with its scales. Pass both: {_ARGUMENTS_OF[name]}."
        )
    kind = _code_type("int2" if name == "ternary" else format)
    name = name if name == "ternary" else kind.name
    if scaling not in (*SCALINGS, "nvfp4"):
        raise _unknown_scale(scale)
    mx_rule = _MX_RULES.get(scale_rounding.strip().lower())
    if mx_rule is None:
        raise LabkitError(f'scale_rounding is "down" or "up", but got {scale_rounding!r:.60}.')
    if mx_rule == "mx_up" and scaling != "mx":
        raise LabkitError(f'scale_rounding is for scale="mx", but scale is "{scaling}".')
    if scaling == "nvfp4" and kind is not E2M1:
        raise LabkitError(f'scale="nvfp4" is for "e2m1", not {name}. Use scale="block".')
    if zero_point and (name == "ternary" or isinstance(kind, FloatType)):
        raise LabkitError(f'zero_point is for integer formats such as "uint4", not {name}.')

    if isinstance(kind, FloatType):
        by_scaling: dict[str, Rule] = {"mx": mx_rule, "nvfp4": "nvfp4"}
        return _shared_scheme(kind, scaling, by_scaling.get(scaling, "largest"))
    if scaling == "mx":
        raise LabkitError(f'scale="mx" is for floating-point formats, not {name}. Use "block".')
    if not (kind.signed or zero_point):
        raise LabkitError(
            f'{name} has no negative values. Pass zero_point=True, or use "int{kind.bits}".'
        )
    rule = "mean" if name == "ternary" else "range" if zero_point else "largest"
    return _shared_scheme(kind, scaling, rule)


def _code_type(format: str) -> FloatType | IntegerType:
    try:
        kind = element_type(format)
    except LabkitError as error:
        if "fnuz" in format.lower() or "float8_e4m3" in format:
            raise  # it says how these differ from the format that they resemble
        raise LabkitError(
            f"{format[:60]!r} is not a format to quantise to. Choose from e4m3, e5m2, e2m3, e3m2, "
            "e2m1, int2 to int8, uint2 to uint8, ternary, "
            "and GGUF's Q4_0, Q8_0, MXFP4 and TQ2_0."
        ) from error
    if kind is E8M0:
        raise LabkitError('e8m0 is a format for scales. Choose another, with scale="mx".')
    if kind.bits == 1:
        raise LabkitError(f"quantize needs 2 to 8 bits, but {kind} has one. {PACK_BY_SIGN}")
    assert isinstance(kind, FloatType | IntegerType)
    return kind


def _unknown_scale(scale: Any) -> LabkitError:
    return LabkitError(
        f'scale is "tensor", "row", "block", "mx" or "nvfp4", but got {scale!r:.60}. '
        "For a scale of your own, use pack(values / scale, format)."
    )
