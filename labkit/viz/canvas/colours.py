"""The colours of all pictures.

They stay apart for colour-blind readers, but a label should still say what the colour says.
"""

from itertools import pairwise

INK = "#1a1a1a"
MUTED_INK = "#555555"
PAPER = "#ffffff"
EMPTY = "#f0f0f0"
ALARM = "#a50f15"  # takes white text, so it also stands out by brightness alone

# For lines and bars, from the Okabe-Ito palette.
BLUE, ORANGE, GREEN, VERMILION, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#8A8A8A"

# Paul Tol's "light" scheme, designed for labelled cells and for colour-blind readers.
_HUES = ("#77aadd", "#ee8866", "#eedd88", "#ffaabb", "#99ddff", "#44bb99", "#bbcc33", "#aaaa00")
HUES = len(_HUES)
_RAMP = ("#fffbd9", "#a9dcc3", "#5b9bd8")  # darker all the way


def category_fill(number: int) -> str:
    """The colour of a bank, thread or the like: 8 hues in 4 tints, repeating after 32."""
    return _CATEGORY_FILLS[number % len(_CATEGORY_FILLS)]


def ramp_fill(fraction: float) -> str:
    """The colour of a magnitude, from light at 0 to dark at 1."""
    return _RAMP_FILLS[round(min(max(fraction, 0), 1) * (len(_RAMP_FILLS) - 1))]


def _mix(first: str, second: str, share: float) -> str:
    pairs = zip(bytes.fromhex(first[1:]), bytes.fromhex(second[1:]), strict=True)
    return "#" + bytes(round(a + (b - a) * share) for a, b in pairs).hex()


_CATEGORY_FILLS = [_mix(hue, PAPER, tint) for tint in (0, 0.45, 0.22, 0.66) for hue in _HUES]
_RAMP_FILLS = [_mix(low, high, step / 32) for low, high in pairwise(_RAMP) for step in range(33)]

WANTED = category_fill(4)  # bytes that a lane asked for, and got at no extra cost
