"""Atoms: single instructions, described by which thread holds which element.

The layouts are built from the rules that all these instructions share, and named as in CuTe.
"""

import difflib
import reprlib
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal

from labkit.errors import LabkitError
from labkit.hardware import WARP_LANES
from labkit.layout.algebra.coalesce import coalesce, flat_layout
from labkit.layout.algebra.composition import composition
from labkit.layout.algebra.recast import upcast
from labkit.layout.fragments import Fragments
from labkit.layout.layout import Layout, make_layout

REGISTER_BITS = 32

_INPUT_BITS = {"f16": 16, "s8": 8, "e4m3": 8, "s4": 4, "b1": 1}


@dataclass(frozen=True)
class MmaAtom:
    """C += A times B transposed, for A of (M, K), B of (N, K) and C of (M, N).

    `a`, `b` and `c` map (thread, value) to a column-major index in their matrix. Values fill a
    thread's registers in order, low bits first.
    """

    name: str
    instruction: str  # as PTX spells it
    shape_mnk: tuple[int, int, int]
    input_type: str  # as PTX spells it
    operation: Literal["multiply", "xor", "and"]
    min_sm: int
    a: Layout
    b: Layout
    c: Layout

    @property
    def threads(self) -> int:
        return self.c[0].size

    @property
    def input_bits(self) -> int:
        return _INPUT_BITS[self.input_type]

    def fragments(self, operand: str, layout: Layout | None = None) -> Fragments:
        """How "a", "b" or "c" is dealt out: by the atom's own layout, or by `layout`."""
        m, n, k = self.shape_mnk
        shapes = {"a": (m, k), "b": (n, k), "c": (m, n)}
        if operand not in shapes:
            raise LabkitError(f'The operands of an MMA are "a", "b" and "c", not {operand!r}.')
        bits = REGISTER_BITS if operand == "c" else self.input_bits
        layout = getattr(self, operand) if layout is None else layout
        return Fragments(layout, shapes[operand], operand.upper(), bits)


@dataclass(frozen=True)
class CopyAtom:
    """`ldmatrix`: loads 8 x 8 matrices of 16-bit elements from shared memory into registers.

    `src` and `dst` map (thread, bit) to a bit of the rows, counted row after row. `src` is the row
    that a thread points at; `dst` is what arrives in its registers.
    """

    name: str
    instruction: str
    matrices: int
    transposes: bool
    min_sm: int
    src: Layout
    dst: Layout

    @property
    def threads(self) -> int:
        return WARP_LANES

    def fragments(self, operand: str, layout: Layout | None = None) -> Fragments:
        """How "src" or "dst" deals out the rows, in 16-bit elements; `layout` is in bits."""
        if operand not in ("src", "dst"):
            raise LabkitError(f'The operands of a copy are "src" and "dst", not {operand!r}.')
        rows = 8 * self.matrices
        row_after_row = upcast(getattr(self, operand) if layout is None else layout, 16)
        to_column_major = Layout((8, rows), (rows, 1))
        return Fragments(composition(to_column_major, row_after_row), (rows, 8), operand, 16)


def _dealt_in_quads(rows: int, columns: int, run: int, warps: int = 1) -> Layout:
    """The one pattern of tensor-core operands, in which each thread holds runs of `run` columns.

    Four neighbouring threads share a row, so a warp covers 8 rows by 4 runs. Further values take
    the next 8 rows, then the next 4 runs. Further warps take further rows.
    """
    rows_of_a_warp = rows // warps
    threads = [(4, run * rows), (8, 1), (warps, rows_of_a_warp)]
    values = [(run, rows), (rows_of_a_warp // 8, 8), (columns // (4 * run), 4 * run * rows)]
    modes = ([leaf for leaf in leaves if leaf[0] > 1] for leaves in (threads, values))
    return make_layout(*map(flat_layout, modes))


def _mma(
    name: str,
    shape_mnk: tuple[int, int, int],
    input_type: str,
    min_sm: int,
    operation: Literal["multiply", "xor", "and"] = "multiply",
) -> MmaAtom:
    m, n, k = shape_mnk
    sums = "f32" if input_type in ("f16", "e4m3") else "s32"
    instruction = f"mma.sync.aligned.m{m}n{n}k{k}.row.col.{sums}.{input_type}.{input_type}.{sums}"
    if operation != "multiply":
        instruction += f".{operation}.popc"
    run = REGISTER_BITS // _INPUT_BITS[input_type]
    a, b, c = _dealt_in_quads(m, k, run), _dealt_in_quads(n, k, run), _dealt_in_quads(m, n, 2)
    return MmaAtom(name, instruction, shape_mnk, input_type, operation, min_sm, a, b, c)


def _ldmatrix(matrices: int, transposes: bool) -> CopyAtom:
    name = f"SM75_U16x{2 * matrices}_LDSM_T" if transposes else f"SM75_U32x{matrices}_LDSM_N"
    instruction = f"ldmatrix.sync.aligned.m8n8.x{matrices}{'.trans' * transposes}.shared.b16"
    rows = 8 * matrices
    src = Layout(((rows, WARP_LANES // rows), 128), ((128, 0), 1))
    if transposes:  # two elements of one column, where the plain form has two of one row
        dst = Layout(((4, 8), (16, 2, matrices)), ((256, 16), (1, 128, 1024)))
    else:
        dst = Layout((32, (32, matrices)), (32, (1, 1024)))
    src, dst = coalesce(src, (1, 1)), coalesce(dst, (1, 1))
    return CopyAtom(name, instruction, matrices, transposes, 75, src, dst)


_WARPGROUP_FP8 = MmaAtom(
    "SM90_64x64x32_F32E4M3E4M3_RS_TN",
    "wgmma.mma_async.sync.aligned.m64n64k32.f32.e4m3.e4m3",
    (64, 64, 32),
    "e4m3",
    "multiply",
    90,
    a=_dealt_in_quads(64, 32, run=4, warps=4),
    b=Layout((128, (64, 32)), (0, (1, 64))),  # in shared memory: every thread sees all of it
    c=_dealt_in_quads(64, 64, run=2, warps=4),
)

_ALL: tuple[MmaAtom | CopyAtom, ...] = (
    _mma("SM80_16x8x8_F32F16F16F32_TN", (16, 8, 8), "f16", 75),
    _mma("SM80_16x8x16_F32F16F16F32_TN", (16, 8, 16), "f16", 80),
    _mma("SM80_16x8x32_S32S8S8S32_TN", (16, 8, 32), "s8", 80),
    _mma("SM80_16x8x64_S32S4S4S32_TN", (16, 8, 64), "s4", 80),
    _mma("SM80_8x8x128_S32U1U1S32_TN_XORPOPC", (8, 8, 128), "b1", 75, "xor"),
    _mma("SM80_8x8x128_S32U1U1S32_TN_ANDPOPC", (8, 8, 128), "b1", 80, "and"),
    _mma("SM80_16x8x128_S32U1U1S32_TN_XORPOPC", (16, 8, 128), "b1", 80, "xor"),
    _mma("SM80_16x8x128_S32U1U1S32_TN_ANDPOPC", (16, 8, 128), "b1", 80, "and"),
    _mma("SM80_16x8x256_S32U1U1S32_TN_XORPOPC", (16, 8, 256), "b1", 80, "xor"),
    _mma("SM80_16x8x256_S32U1U1S32_TN_ANDPOPC", (16, 8, 256), "b1", 80, "and"),
    _mma("SM89_16x8x32_F32E4M3E4M3F32_TN", (16, 8, 32), "e4m3", 89),
    _WARPGROUP_FP8,
    *(_ldmatrix(matrices, transposes) for transposes in (False, True) for matrices in (1, 2, 4)),
)

ATOMS = MappingProxyType({entry.name: entry for entry in _ALL})

# What CuTe had for SM80_16x8x256_S32U1U1S32_TN_XORPOPC until CUTLASS 3.6. Both are wrong.
OLD_ONE_BIT_LAYOUTS = MappingProxyType(
    {
        "a": Layout((32, (8, 4, 2, 2)), (64, (64, 16, 8, 2048))),
        "b": Layout((32, (32, 2)), (32, (1, 1024))),
    }
)


def atom(name: str) -> MmaAtom | CopyAtom:
    """The MMA or ldmatrix atom that CuTe calls `name`.

    >>> print(atom("SM80_16x8x16_F32F16F16F32_TN").c)
    ((4,8),(2,2)):((32,1),(16,8))
    """
    spelled = str(name).strip().removeprefix("cute::").removesuffix("{}").lower()
    by_lower_name = {known.lower(): entry for known, entry in ATOMS.items()}
    if spelled in by_lower_name:
        return by_lower_name[spelled]
    close = difflib.get_close_matches(spelled[:100], by_lower_name, cutoff=0.7)
    names = [by_lower_name[match].name for match in close] or list(ATOMS)
    raise LabkitError(f"There is no atom {reprlib.repr(name)}. Try {', '.join(names)}.")
