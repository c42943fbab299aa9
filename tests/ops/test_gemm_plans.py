"""What the GEMMs ask of a back end. Nothing here runs a kernel, except where it says so."""

import numpy as np
import pytest

import labkit as lk
from labkit.cuda import Gpu, Kernel, to_gpu
from labkit.cuda.plan import Struct
from labkit.cuda.simulator.backend import SimulatorBackend
from labkit.ops.gemm import b1, fp8, fp8_ladder
from labkit.ops.gemm.fp8.scales import with_scale
from labkit.ops.gemm.rung import candidates

H100 = Gpu("H100", 90, 132, 2**36, 50 * 2**20, 227 * 1024)
BITS = lk.pack(np.ones((600, 1024)), "uint1")
VALUES = np.ones((300, 256))


class Planner(SimulatorBackend):
    """Keeps the last plan, and does not run it."""

    def __init__(self):
        super().__init__(H100)

    def run(self, plan, **named):
        self.plan = plan


def plan_b1(a, b, kernel=None, op="xor", threshold=None):
    planner = Planner()
    b1.gemm_b1_on(planner, candidates(b1.LADDER, kernel, H100), a, b, op, threshold)
    return planner.plan


def plan_fp8(a, kernel=None, scale=None, accumulate="promoted"):
    planner, operand = Planner(), with_scale("a", a, scale)
    rungs = candidates(fp8_ladder.LADDER, kernel, H100)
    fp8.gemm_fp8_on(planner, rungs, operand, operand, accumulate)
    return planner.plan


def names(plan):
    return [launch.kernel.name for launch in plan.launches]


def test_a_plan_depends_on_no_address_and_no_number():
    assert plan_b1(BITS[:64], BITS) is plan_b1(BITS[64:128], BITS)
    assert plan_b1(BITS[:9, :99], BITS[:, :99]) is plan_b1(BITS[9:18, 5:104], BITS[:, :99])
    assert plan_b1(BITS, BITS, threshold=3) is plan_b1(BITS, BITS, threshold=-7.5)
    a = lk.pack(VALUES, "e4m3")
    assert plan_fp8(a, scale=0.5) is plan_fp8(a, scale=3)
    assert names(plan_fp8(a, scale=0.5)) == ["gemm_fp8_tuned"]


def test_the_tuned_rung_starts_early_only_behind_its_own_clearing():
    large = lk.PackedTensor.frombuffer(bytes(2**23), "uint1", (8192, 8192))[:, :8064]
    plan = plan_b1(large, large)
    assert names(plan) == ["align_rows", "fill_words", "gemm_b1_tuned"]
    assert [launch.prepares for launch in plan.launches] == [True, True, False]
    assert (plan.launches[-1].early, plan.launches[-1].cluster_blocks) == (True, 2)
    assert not plan_b1(large, large, op="and").launches[-1].early


def test_ragged_rows_are_counted_as_they_are_copied():
    ragged = lk.PackedTensor.frombuffer(bytes(1024 * 8191), "uint1", (8192, 8191))
    assert names(plan_b1(ragged, ragged)) == ["align_and_count", "gemm_b1_tuned"]


@pytest.mark.parametrize("threshold", [None, 3])
def test_a_small_one_bit_product_is_one_launch_with_no_workspace(threshold):
    plan = plan_b1(BITS, BITS, threshold=threshold)
    assert len(plan.launches) == 1
    assert not plan.workspace


@pytest.mark.parametrize(("width", "rung"), [(128, "tuned"), (256, "tuned"), (32, "cores")])
def test_the_highest_rung_that_can_apply_the_scales_is_chosen(width, rung):
    plan = plan_fp8(lk.quantize(VALUES, "e4m3", "block", block=width))
    assert names(plan)[-1] == f"gemm_fp8_{rung}"


def test_only_promoted_sums_are_handed_from_block_to_block():
    long = lk.pack(np.ones((16, 8192)), "e4m3")
    (launch,) = plan_fp8(long).launches
    assert launch.kernel.name == "gemm_fp8_relay"
    assert launch.blocks == launch.cluster_blocks > 1
    assert names(plan_fp8(long, accumulate="fast")) == ["gemm_fp8_tuned"]


def assertions_about(struct, cpp_type):
    yield f'static_assert(sizeof({cpp_type}) == {struct.size_bytes}, "size");'
    for name, offset in struct.offsets.items():
        # NVRTC has no offsetof, but folds this.
        address = f"(unsigned long long)__INTADDR__(&(({cpp_type}*)0)->{name})"
        yield f'static_assert({address} == {offset}, "{name}");'
        if isinstance(struct.fields[name], Struct):
            yield from assertions_about(struct.fields[name], f"decltype({cpp_type}::{name})")


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("family", "plan"),
    [
        ("gemm_b1", lambda: plan_b1(BITS, BITS, threshold=1)),
        ("gemm_fp8", lambda: plan_fp8(lk.quantize(VALUES, "e4m3", "block"))),
    ],
)
def test_the_arguments_lie_where_the_cpp_struct_has_them(family, plan):
    (arguments,) = plan().launches[-1].args

    def compile_against(struct):
        checks = "\n".join(assertions_about(struct, "Arguments"))
        source = f'#include "{family}/arguments.cuh"\n{checks}\n__global__ void k() {{}}'
        Kernel(source, "k", fp8_ladder.DEFINES).ptx(90)

    compile_against(arguments)
    swapped = {{"m": "n", "n": "m"}.get(name, name): v for name, v in arguments.fields.items()}
    with pytest.raises(lk.LabkitError, match="static assertion failed"):
        compile_against(Struct(**swapped))


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", [None, "tiled"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "int32"])
def test_a_warm_call_needs_no_host_so_a_graph_can_replay_it(cp, dtype, kernel):
    bits = np.random.default_rng(0).integers(0, 2, (70, 333))
    a, values = lk.pack(bits, "uint1").to("gpu"), lk.pack(bits, "e4m3").to("gpu")
    numbers = cp.ones(140, dtype)

    def calls():
        return (
            lk.gemm_b1(a, a, "and", kernel, threshold=numbers[::2]),
            lk.gemm_b1(a, a, "and", kernel, threshold=80.5),
            lk.gemm_fp8(values, values, a_scale=numbers[::2], b_scale=0.5),
        )

    calls()
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        each_column, one, scaled = calls()
        graph = stream.end_capture()
        numbers[::2] = to_gpu(np.arange(50, 120))
        graph.launch()
        stream.synchronize()
    counts = bits @ bits.T
    assert each_column.unpack().tolist() == (counts >= np.arange(50, 120)).tolist()
    assert one.unpack().tolist() == (counts >= 80.5).tolist()
    assert scaled.tolist() == (counts * np.arange(50, 120)[:, None] / 2).tolist()


@pytest.mark.gpu
def test_no_result_reaches_a_nan_on_the_gpu():
    a, thresholds = BITS[:3].to("gpu"), to_gpu(np.float32([np.nan, 0, 1e-40]))
    assert lk.gemm_b1(a, a, threshold=thresholds).unpack().tolist() == [[0, 1, 0]] * 3
