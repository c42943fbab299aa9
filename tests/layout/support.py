"""What the layout tests share: CuTe's answers, random layouts, and definitions by brute force."""

import ast
import json
import re
from pathlib import Path

from hypothesis import strategies as st

from labkit.layout import Layout, Swizzle, SwizzledLayout, make_layout

DATA = Path(__file__).parents[1] / "data" / "cute"


def cases(name):
    return [json.loads(line) for line in (DATA / f"{name}.jsonl").read_text().splitlines()]


def nested(text):
    return ast.literal_eval(re.sub(r"(?<!\()\)", ",)", text))


def read(text):
    """The data's plain spelling, read without labkit's parser."""
    if match := re.fullmatch(r"Sw<(.*)> o (.*) o (.*)", text):
        swizzle = Swizzle(*ast.literal_eval(match[1]))
        return SwizzledLayout(swizzle, read(match[3]), int(match[2]))
    return Layout(*map(nested, text.split(":")))


def argument(value):
    if isinstance(value, list):
        return tuple(map(read, value))
    if isinstance(value, str):
        return read(value) if ":" in value else nested(value)
    return value


def extended(layout, index):
    """The offset of any index from 0 up: past the size, the last leaf counts on."""
    *inner, (_, last_stride) = layout.leaves
    offset = 0
    for extent, stride in inner:
        index, digit = divmod(index, extent)
        offset += digit * stride
    return offset + index * last_stride


def listed(layout):
    return layout.offsets().tolist()


def factorings(count):
    """Every way to write `count` as an ordered product of factors above 1."""
    if count == 1:
        yield ()
    for factor in range(2, count + 1):
        if count % factor == 0:
            for rest in factorings(count // factor):
                yield (factor, *rest)


def layout_with_offsets(offsets):
    """A layout that has exactly these offsets, found by trying every shape; or None."""
    for shape in factorings(len(offsets)):
        candidate = Layout(shape, [offsets[index] for index in Layout(shape).stride])
        if listed(candidate) == offsets:
            return candidate
    return None


def group(draw, modes):
    """`modes` as one layout, with some neighbours nested."""
    if len(modes) == 1 and draw(st.booleans()):
        return modes[0]
    if len(modes) > 2 and draw(st.booleans()):
        start = draw(st.integers(0, len(modes) - 2))
        modes = [*modes[:start], make_layout(*modes[start : start + 2]), *modes[start + 2 :]]
    return make_layout(*modes)


EXTENTS = st.sampled_from([1, 2, 2, 3, 4, 4, 5, 6, 8])


@st.composite
def layouts(draw, lowest_stride=0):
    """Any layout: overlapping, padded or broadcast."""
    leaves = st.builds(Layout, EXTENTS, st.integers(lowest_stride, 24))
    return group(draw, draw(st.lists(leaves, min_size=1, max_size=4)))


@st.composite
def orderly_layouts(draw, gaps=(1, 1, 2, 3), paddings=(0,)):
    """A layout whose modes, by rising stride, each clear the one before."""
    modes, span = [], 1
    for extent in draw(st.lists(EXTENTS, min_size=1, max_size=3)):
        stride = span * draw(st.sampled_from(gaps)) + draw(st.sampled_from(paddings))
        modes.append(Layout(extent, stride))
        span = extent * stride
    return group(draw, draw(st.permutations(modes)))


@st.composite
def swizzles(draw):
    bits = draw(st.integers(0, 3))
    shift = (bits + draw(st.integers(0, 2))) * draw(st.sampled_from([1, -1]))
    return Swizzle(bits, draw(st.integers(0, 3)), shift)


def swizzled_layouts(lowest_stride=0):
    return st.builds(SwizzledLayout, swizzles(), layouts(lowest_stride), st.integers(0, 40))
