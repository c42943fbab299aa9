"""The quantising kernels give the CPU's bits, on the simulator and on a GPU."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import labkit as lk
from labkit.cuda import gpu_backend, to_cpu
from labkit.cuda.simulator.backend import SimulatorBackend
from labkit.formats import Conversion, element_type, float_type
from labkit.formats.scale_rules import ChosenScales
from labkit.formats.scales import ScaleBlocks
from labkit.formats.schemes import Scheme
from labkit.packed.plans.quantize import quantize_plan
from labkit.packed.routines import cpu
from labkit.packed.routines.kernels import KernelRoutines

FORMATS = ["e4m3", "e5m2", "e2m3", "e3m2", "e2m1"]
ONE_PASS, TENSOR = ["quantize_blocks"], ["tensor_maxima", "quantize_tensor"]
GENERAL = ["clear_totals", "block_maxima", "choose_scales", "quantize"]


@pytest.fixture(
    params=[
        pytest.param("simulator", marks=pytest.mark.nvrtc),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ]
)
def routines(request):
    if request.param == "gpu":
        with gpu_backend() as backend:
            yield KernelRoutines(backend)
    else:
        simulator = SimulatorBackend()
        yield KernelRoutines(simulator)
        assert [problem for run in simulator.simulations for problem in run.problems] == []


def assert_as_on_the_cpu(
    routines, values, name, scale, block=None, rounding="nearest_even", **options
):
    blocks = ScaleBlocks.checked(values.shape, scale, block)
    recipe = Scheme.checked(name, scale, **options), blocks, Conversion(rounding, seed=7)
    storage, chosen = routines.quantize(routines.backend.take(values), *recipe)
    with np.errstate(invalid="ignore"):
        numbers = values.astype(np.float32) if values.dtype == bfloat16 else values
        expected_storage, expected_chosen = cpu.quantize(numbers, *recipe)
    for found, expected in zip(chosen, expected_chosen, strict=True):
        np.testing.assert_array_equal(to_cpu(found), expected, strict=True)
    np.testing.assert_array_equal(to_cpu(storage), expected_storage, strict=True)


def awkward_values(shape, source, specials=True):
    """Rows of every size that the type has, with zeros of both signs, NaN and infinity."""
    random = np.random.default_rng(0)
    lowest, highest = (-24, 12) if source is np.float16 else (-145, 124)
    sizes = 2.0 ** np.linspace(lowest, highest, shape[0]).round()[:, None]
    values = random.normal(size=shape) * sizes * 2.0 ** random.integers(-12, 1, shape)
    values[shape[0] // 2] = 0
    for odd in (0.0, -0.0, *((np.nan, -np.nan, np.inf, -np.inf) if specials else ())):
        values.flat[random.integers(0, values.size, 2)] = odd
    return values.astype(source)


@pytest.mark.parametrize(
    ("name", "source", "shape", "scale", "block", "rounding"),
    [
        ("e4m3", bfloat16, (67, 256), "block", None, "nearest_even"),
        ("e5m2", np.float16, (37, 176), "block", 48, "nearest_even"),
        ("e4m3", bfloat16, (131, 144), "block", (128, 128), "nearest_even"),
        ("e2m3", np.float32, (67, 80), "block", (3, 32), "nearest_even"),
        ("e3m2", bfloat16, (19, 2064), "row", None, "nearest_even"),
        ("e2m1", bfloat16, (290, 48), "mx", None, "nearest_even"),
        ("e4m3", np.float32, (290, 64), "mx", None, "nearest_even"),
        ("e2m1", np.float16, (67, 64), "block", 16, "stochastic"),
        ("e5m2", bfloat16, (67, 48), "block", 4096, "toward_zero"),
        ("e4m3", np.float32, (101, 432), "tensor", None, "nearest_even"),
        ("e2m1", bfloat16, (48, 37), "tensor", None, "nearest_even"),
        ("e2m3", bfloat16, (67, 33), "mx", None, "nearest_even"),
    ],
)
def test_awkward_values(routines, name, source, shape, scale, block, rounding):
    for specials in (False, True):
        values = awkward_values(shape, source, specials)
        assert_as_on_the_cpu(routines, values, name, scale, block, rounding)


ZERO_POINT, UP = {"zero_point": True}, {"scale_rounding": "up"}


@pytest.mark.parametrize(
    ("name", "source", "shape", "scale", "options"),
    [
        ("int7", bfloat16, (67, 272), "block", {}),
        ("int3", np.float32, (67, 33), "block", {"block": 7, "rounding": "stochastic"}),
        ("uint4", bfloat16, (67, 272), "block", ZERO_POINT),
        ("uint5", np.float32, (101, 48), "tensor", ZERO_POINT),
        ("ternary", np.float16, (67, 144), "block", {"block": (32, 128)}),
        ("ternary", np.float32, (67, 13), "block", {"block": (5, 6)}),
        ("e2m1", np.float32, (67, 33), "nvfp4", {}),
        ("e2m1", bfloat16, (290, 48), "mx", UP),
    ],
)
def test_awkward_values_as_weights(routines, name, source, shape, scale, options):
    for specials in (False, True):
        values = awkward_values(shape, source, specials)
        assert_as_on_the_cpu(routines, values, name, scale, **options)
    ordinary = np.random.default_rng(0).normal(size=shape).astype(source)
    assert_as_on_the_cpu(routines, ordinary, name, scale, **options)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "source", "shape", "scale", "options"),
    [
        ("int8", np.float16, (19, 2064), "row", ZERO_POINT),
        ("int7", np.float64, (67, 33), "row", {**ZERO_POINT, "rounding": "toward_zero"}),
        ("ternary", bfloat16, (101, 432), "tensor", {}),
        ("ternary", np.float32, (67, 77), "tensor", {}),
        ("e2m1", bfloat16, (67, 48), "nvfp4", {}),
    ],
)
def test_more_awkward_weights_on_a_gpu(name, source, shape, scale, options):
    with gpu_backend() as backend:
        test_awkward_values_as_weights(KernelRoutines(backend), name, source, shape, scale, options)


@pytest.mark.parametrize(("name", "options"), [("int8", {}), ("uint4", ZERO_POINT)])
def test_integers_on_and_beside_every_tie(routines, name, options):
    kind, random = element_type(name), np.random.default_rng(0)
    sizes = 2.0 ** np.linspace(-120, 126, 24).round()[:, None]
    ends = (random.uniform(1, 2, (24, 2)) * sizes * [1, -1]).astype(np.float32)
    chosen = lk.quantize(ends, name, "row", **options)
    zero_points = chosen.zero_points.unpack() if options else 0
    ties = np.resize(np.arange(kind.max) + 0.5, 126) - zero_points
    on_ties = (ties * chosen.scales).astype(np.float32)
    beside = (np.nextafter(on_ties, 0), on_ties, np.nextafter(on_ties, np.inf))
    values = np.vstack([np.hstack([ends, each]) for each in beside])
    assert_as_on_the_cpu(routines, values, name, "block", **options)


@pytest.mark.parametrize(
    ("name", "scale_type", "zero_type", "tensor_scale"),
    [("int5", np.float16, np.int8, None), ("e2m1", bfloat16, None, 2.0**-128)],
)
def test_dequantizing_views(routines, name, scale_type, zero_type, tensor_scale):
    random, blocks = np.random.default_rng(0), ScaleBlocks((9, 35), 2, 6)
    packed = lk.pack(random.integers(-4, 5, (35, 36)), name)
    chosen = ChosenScales(
        random.normal(size=blocks.grid).astype(scale_type),
        zero_type and random.integers(-9, 9, blocks.grid, zero_type),
        tensor_scale and np.array(tensor_scale, np.float32),
    )
    take = routines.backend.take
    taken = ChosenScales(*(None if part is None else take(part) for part in chosen))
    for view in (packed.T[3:12], packed.reshape(-1)[3:318].reshape(9, 35)):
        where = view._placement, view.dtype, blocks
        found = to_cpu(routines.dequantize(take(view._storage), *where, taken))
        assert found.tobytes() == cpu.dequantize(view._storage, *where, chosen).tobytes()


@pytest.mark.parametrize("scale", ["block", "mx"])
@pytest.mark.parametrize("name", FORMATS)
def test_values_on_and_beside_every_tie(routines, name, scale):
    kind, random = float_type(name), np.random.default_rng(0)
    ladder = kind.values[: kind.max_code + 1]
    ties = np.resize((ladder[:-1] + ladder[1:]) / 2, 127)
    largest = random.uniform(1, 2, (24, 1)) * 2.0 ** np.linspace(-120, 126, 24).round()[:, None]
    largest = largest.astype(np.float32)
    scales = lk.quantize(largest, name, scale).scales
    on_ties = ties * (scales.unpack() if scale == "mx" else scales)
    beside = (np.nextafter(on_ties, 0), on_ties, -np.nextafter(on_ties, np.inf))
    values = np.vstack([np.hstack([largest, each]) for each in beside])
    assert_as_on_the_cpu(routines, values, name, scale, 128)


@pytest.mark.parametrize("shape", [(0, 32), (3, 0)])
def test_empty_values_still_get_their_scales(routines, shape):
    for scale in ("tensor", "row"):
        assert_as_on_the_cpu(routines, np.zeros(shape, np.float32), "e4m3", scale)
    assert_as_on_the_cpu(routines, np.zeros(shape, np.float32), "e2m1", "nvfp4")


def test_a_range_wider_than_float32_keeps_both_its_ends(routines):
    ends = np.float32([[1, -1], [0.6, -0.9], [1, -0.01], [0, -1], [1, 0], [0.4, -0.4]])
    values = np.tile(ends * np.finfo(np.float32).max, 16)
    assert_as_on_the_cpu(routines, values, "uint4", "row", zero_point=True)
    quantized = lk.quantize(values, "uint4", "row", zero_point=True)
    assert (abs(quantized.dequantize() - values) <= 1.001 * quantized.scales).all()


def test_a_float16_nan_keeps_its_sign(routines):
    values = routines.backend.take(np.array([np.nan, -np.nan], np.float16))
    codes = routines.pack_floats(values, float_type("e4m3"), Conversion(), 8)
    assert to_cpu(codes).tolist() == [0x7F, 0xFF]


def test_packing_reads_bfloat16(routines):
    every_value = np.arange(1 << 16, dtype=np.uint16).view(bfloat16)[::7]
    values, widened = routines.backend.take(every_value), every_value.astype(np.float32)
    codes = routines.pack_floats(values, float_type("e4m3"), Conversion(), 8)
    np.testing.assert_array_equal(to_cpu(codes), lk.encode(widened, "e4m3"))
    packed = routines.pack_values(values[2300:2400], element_type("int4"), "clip")
    expected = lk.pack(widened[2300:2400], "int4", overflow="clip")
    assert to_cpu(packed).tobytes() == expected.tobytes()
    with pytest.raises(lk.LabkitError, match=r"values\[1\] is 9\.1835"):
        routines.pack_values(
            routines.backend.take(np.array([0, 9.2e-41], bfloat16)), element_type("int4"), "raise"
        )


@pytest.mark.parametrize(
    ("shape", "sides", "source", "is_aligned", "kernels"),
    [
        ((4096, 7168), (1, 128), bfloat16, True, ONE_PASS),
        ((4097, 7184), (128, 128), np.float32, True, ONE_PASS),
        ((3, 65536), (1, 0), np.float16, True, ONE_PASS),
        ((7, 48), (10**6, 2**30), bfloat16, True, ONE_PASS),
        ((7, 48), (0, 0), bfloat16, True, TENSOR),
        ((3, 65552), (1, 0), np.float16, True, GENERAL),
        ((64, 72), (1, 32), bfloat16, True, GENERAL),
        ((64, 64), (1, 32), bfloat16, False, GENERAL),
        ((64, 64), (1, 32), np.float64, True, GENERAL),
    ],
)
def test_which_kernels_run(shape, sides, source, is_aligned, kernels):
    blocks, scheme = ScaleBlocks(shape, *sides), Scheme.checked("e4m3", "block")
    plan = quantize_plan(blocks, np.dtype(source), scheme, "nearest_even", is_aligned, 132)
    assert [launch.kernel.name for launch in plan.launches] == kernels


@pytest.mark.nvrtc
@pytest.mark.parametrize(("source", "sides"), [(bfloat16, (1, 32)), (np.float32, (1, 0))])
def test_a_block_stays_in_registers(source, sides):
    blocks, scheme = ScaleBlocks((8, 32768), *sides), Scheme.checked("e2m1", "block")
    plan = quantize_plan(blocks, np.dtype(source), scheme, "nearest_even", True, 132)
    assert plan.launches[0].kernel.resources("sm_90").stack_bytes == 0


@pytest.mark.gpu
@pytest.mark.parametrize("scale", ["tensor", "block", "mx"])
def test_views_of_torch_bfloat16(scale):
    torch = pytest.importorskip("torch")
    whole = torch.from_numpy(awkward_values((64, 256), np.float32)).bfloat16()
    views = (lambda x: x, lambda x: x.T, lambda x: x.reshape(-1)[1:4097].reshape(32, 128))
    for view in views:
        found = lk.quantize(view(whole.cuda()), "e4m3", scale).to("cpu")
        expected = lk.quantize(view(whole), "e4m3", scale)
        assert found.values.tobytes() == expected.values.tobytes()
        assert found.scales.tobytes() == expected.scales.tobytes()


@pytest.mark.gpu
def test_bfloat16_is_not_copied(cp):
    values = lk.cuda.to_gpu(np.ones((512, 1024), bfloat16))
    for call in (lk.quantize, lk.pack, lk.encode):
        pool = cp.cuda.MemoryPool()
        with cp.cuda.using_allocator(pool.malloc):
            call(values, "e4m3")
        assert pool.total_bytes() < values.nbytes
