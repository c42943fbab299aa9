"""The packing kernels against the definition of the format, at every alignment."""

import numpy as np
import pytest

from labkit import LabkitError
from labkit.cuda import count_opcodes, gpu_backend
from labkit.formats import bytes_needed, element_type
from labkit.formats.integers import INTEGER_TYPES
from labkit.layout import Layout
from labkit.packed import PackedTensor, pack
from labkit.packed.placement import Placement
from labkit.packed.plans.integers import pack_kernel, pack_plan, unpack_plan
from labkit.packed.plans.repack import repack_plan

MORE_THAN_TWO_BLOCKS = 2 * 4096 + 37


def run(plan, **arrays):
    with gpu_backend() as backend:
        backend.run(plan, **arrays)


@pytest.fixture
def exactly(cp):
    """Puts an array at the very end of its own allocation, where the sanitizer sees overruns."""

    def place(array, skew_items=0):
        skew_bytes = skew_items * array.itemsize
        memory = cp.cuda.Memory(skew_bytes + array.nbytes)
        placed = cp.ndarray(array.shape, array.dtype, cp.cuda.MemoryPointer(memory, skew_bytes))
        placed.set(array)
        return placed

    return place


@pytest.fixture
def poisoned(guarded):
    """Gives a guarded output of some bytes, and a check that the bytes before it are intact."""

    def allocate(nbytes, skew_bytes):
        whole = guarded((nbytes + skew_bytes,), np.uint8)

        def read():
            written = whole.get().tobytes()
            assert written[:skew_bytes] == b"\xa5" * skew_bytes
            return written[skew_bytes:]

        return whole[skew_bytes:], read

    return allocate


@pytest.mark.gpu
@pytest.mark.parametrize("kind", INTEGER_TYPES, ids=str)
def test_pack_and_unpack_at_any_length_and_alignment(
    kind, exactly, poisoned, random_values, reference_bytes, cp
):
    flag = cp.zeros(1, np.uint32)
    for count, skew in [(1, 0), (17, 3), *((MORE_THAN_TWO_BLOCKS, skew) for skew in (0, 1))]:
        values = random_values(kind, count)
        stored = reference_bytes(values, kind.bits)
        output, read = poisoned(len(stored), skew)
        plan = pack_plan(count, values.dtype, kind, "raise", checked=True)
        run(plan, values=exactly(values, skew), storage=output, flag=flag)
        assert read() == stored

        storage = exactly(np.frombuffer(stored, np.uint8), skew)
        for first in {0, min(3, count - 1)}:
            output, read = poisoned(count - first, skew)
            plan = unpack_plan(storage.size, first * kind.bits, count - first, kind)
            run(plan, storage=storage, values=output)
            assert read() == values[first:].tobytes()
    assert flag.item() == 0


def outcome(values, dtype, **options):
    try:
        return pack(values, dtype, **options).tobytes()
    except LabkitError as error:
        return str(error)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        ("int8", "int4"),
        ("int8", "uint8"),
        ("int8", "int1"),
        ("uint8", "int8"),
        ("uint8", "uint1"),
        ("uint8", "int3"),
    ],
)
def test_the_range_check_knows_every_byte(source, dtype, cp):
    kind = element_type(dtype)
    for position, value in enumerate(np.arange(256).astype(source).tolist()):
        values = np.zeros(4096 + 1, source)
        values[position * 15] = value
        if kind.min <= value <= kind.max:
            assert pack(cp.asarray(values), kind).tobytes() == pack(values, kind).tobytes()
        else:
            with pytest.raises(LabkitError, match=rf"values\[{position * 15}\] is {value}\."):
                pack(cp.asarray(values), kind)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("source", "dtype", "options"),
    [
        ("int8", "int3", {"overflow": "clip"}),
        ("int8", "uint1", {"by_sign": True}),
        ("int16", "uint6", {"overflow": "wrap"}),
        ("uint32", "int4", {}),
        ("int64", "int4", {}),
        ("int64", "uint2", {"overflow": "clip"}),
        ("uint64", "int4", {"overflow": "clip"}),
        ("float16", "int4", {}),
        ("float32", "uint1", {"by_sign": True}),
        ("float32", "int5", {"overflow": "wrap"}),
        ("float32", "uint4", {}),
        ("float64", "int4", {"overflow": "clip"}),
    ],
    ids=str,
)
def test_any_input_type_gives_what_the_cpu_gives(source, dtype, options, cp, random_values):
    if source.startswith("float"):
        extremes = [0.5, -0.0, 2.5, -3.5, 16, -9, 6e4, np.finfo(source).max, -np.inf, np.nan]
    else:
        limits = np.iinfo(source)
        extremes = [limits.min, limits.max, limits.max // 2 + 1, 8, 7]
    for extreme in extremes:
        for position in (5, -1):
            values = random_values("uint2", MORE_THAN_TWO_BLOCKS).astype(source)
            values[position] = extreme
            on_gpu = outcome(cp.asarray(values), dtype, **options)
            assert on_gpu == outcome(values, dtype, **options), extreme


@pytest.mark.gpu
@pytest.mark.parametrize("bits", [1, 2, 3, 4, 8])
@pytest.mark.parametrize(
    "shape",
    [
        (1, 1),
        (3, 70),
        (32, 32),
        (33, 47),
        (512, 64),
        (544, 33),
        (513, 545),
        (1061, 35),
        (40, 1100),
        (8737, 33),
    ],
)
def test_transposes_of_ragged_matrices(
    bits, shape, exactly, poisoned, random_values, reference_bytes
):
    values = random_values(f"uint{bits}", shape)
    stored = np.frombuffer(reference_bytes(values, bits), np.uint8)
    for skew, key in [(0, np.s_[:]), (1, np.s_[:]), (2, np.s_[::-1, shape[1] // 30 :])]:
        view = PackedTensor.frombuffer(exactly(stored, skew), f"uint{bits}", shape)[key].T
        output, read = poisoned(view.nbytes, skew % 2)
        placement = Placement.from_layout(view.layout, bits, view.bit_offset)
        run(repack_plan(view.storage.size, placement), storage=view, dense=output)
        assert read() == reference_bytes(values[key].T, bits)


@pytest.mark.gpu
@pytest.mark.parametrize("bits", [1, 6])
@pytest.mark.parametrize(
    "layout",
    [
        Layout(999, 1),
        Layout((7, 45), (101, 1)),
        Layout((9, 11), (-40, 3)),
        Layout(((2, 4, 5), 6), ((4, 1, 8), 40)),
        Layout((50, 40), (0, 1)),
        Layout((50, 40), (1, 0)),
    ],
    ids=str,
)
def test_any_layout_repacks(bits, layout, exactly, random_values):
    stored = random_values("uint8", 991)
    first_bit = 320 * bits + 5
    on_cpu = PackedTensor(stored, f"uint{bits}", layout, first_bit)
    on_gpu = PackedTensor(exactly(stored, 1), f"uint{bits}", layout, first_bit)
    assert on_gpu.contiguous().storage.get().tobytes() == on_cpu.tobytes()


@pytest.mark.gpu
def test_a_transpose_of_many_tiles(random_values):
    values = random_values("uint8", (64 * 35 + 3, 64 * 3 + 1))
    assert pack(values, "uint8").to("gpu").T.tobytes() == values.T.tobytes()


@pytest.mark.gpu
def test_a_transpose_allocates_only_its_result(cp, random_values):
    tensor = pack(random_values("uint1", (1001, 2003)), "uint1").to("gpu")
    pool = cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(pool.malloc):
        result = tensor.T.contiguous()
    assert result.nbytes <= pool.total_bytes() < result.nbytes + 512


@pytest.mark.gpu
def test_work_follows_the_current_stream(cp, random_values):
    values = random_values("int4", (300, 500))
    with cp.cuda.Stream(non_blocking=True):
        result = pack(cp.asarray(values), "int4").T.contiguous().unpack().get()
    assert np.array_equal(result, values.T)


@pytest.mark.gpu
def test_strided_empty_and_0d_gpu_arrays(cp, random_values):
    values = random_values("int4", (6, 10))
    for key in (np.s_[::2, ::-3], np.s_[:0], np.s_[2, 3, ...]):
        tensor = pack(cp.asarray(values)[key], "int4")
        assert (tensor.device, tensor.shape) == ("gpu", values[key].shape)
        assert np.array_equal(tensor.unpack().get(), values[key])
    assert pack(cp.asarray(values > 0)).tobytes() == pack(values > 0).tobytes()


@pytest.mark.gpu
@pytest.mark.huge
def test_more_than_2_to_the_32_elements(cp):
    rows, columns = 65539, 65549
    words = cp.random.default_rng(0).integers(0, 2**32, rows * columns // 32 + 1, np.uint32)
    stored = words.view(np.uint8)[: bytes_needed(rows * columns, 1)]
    tensor = PackedTensor.frombuffer(stored, "uint1", (rows, columns))
    last_rows = tensor[-3:].to("cpu").unpack()
    values = tensor.unpack()
    assert np.array_equal(values[-3:].get(), last_rows)
    assert (pack(values, "uint1").storage[:-1] == stored[:-1]).all()
    transposed = tensor.T.contiguous()
    assert np.array_equal(transposed[:, -3:].unpack().get(), last_rows.T)
    assert (transposed.T.contiguous().storage[:-1] == stored[:-1]).all()


@pytest.mark.nvrtc
@pytest.mark.parametrize("source", ["int8", "float16", "float32", "int64"])
def test_wide_inputs_stay_in_registers(source):
    kernel = pack_kernel(np.dtype(source), element_type("int6"), "raise")
    assert kernel.resources("sm_90").stack_bytes == 0
    assert any(opcode.startswith("LDG.E.128") for opcode in count_opcodes(kernel.sass("sm_90")))
