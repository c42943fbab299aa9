"""torch's tensors on their way in. Marked `gpu`, since only that run has torch."""

import ml_dtypes
import numpy as np
import pytest

import labkit as lk
from labkit.cuda import to_cpu, to_gpu
from labkit.cuda.timing import HOLD
from labkit.ops.copy import run_copy

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.param


@pytest.fixture
def bring_in(device):
    return to_cpu if device == "cpu" else to_gpu


def test_gradients_and_postponed_signs_do_not_change_the_values(torch, device, bring_in):
    z = torch.tensor([1 + 2j, 3 - 4j], device=device, requires_grad=True)
    assert bring_in(z.conj()).tolist() == [1 - 2j, 3 + 4j]
    assert z.conj().imag.is_neg()
    assert bring_in(z.conj().imag).tolist() == [-2, 4]
    assert list(lk.pack(z.conj().imag, "int4")) == [-2, 4]


def test_types_that_numpy_lacks_become_ml_dtypes(torch, device):
    values = torch.tensor([[0.5, -3], [2, 0]], device=device)
    for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2"):
        array = to_cpu(values.to(getattr(torch, name)).T)
        assert array.dtype == getattr(ml_dtypes, name)
        assert array.astype(float).tolist() == values.T.tolist()


def test_a_sparse_tensor_is_refused(torch, device, bring_in):
    with pytest.raises(lk.LabkitError, match="to_dense"):
        bring_in(torch.eye(2, device=device).to_sparse())


def test_a_planned_copy_moves_fp8_in_place(torch, device):
    src = torch.arange(8.0, device=device).to(torch.float8_e4m3fn)
    dst = torch.zeros(4, device=device).to(torch.float8_e4m3fn)
    run_copy(lk.plan_copy(lk.Layout(4, 2), lk.Layout(4), element_bits=8), src, dst)
    assert dst.float().tolist() == [0, 2, 4, 6]


def test_fp8_codes_are_never_passed_off_as_numbers(torch):
    with pytest.raises(lk.LabkitError, match=r"CuPy has no torch\.float8_e5m2"):
        to_gpu(torch.ones(2, device="cuda").to(torch.float8_e5m2))


def test_a_freed_tensor_is_not_recycled_while_a_kernel_waits_to_read_it(torch):
    side, shape = torch.cuda.Stream(), (64, 64)
    with torch.cuda.stream(side):
        lk.transpose(torch.full(shape, 1.0, device="cuda"))  # compiles
        torch.cuda.synchronize()
        x = torch.full(shape, 1.0, device="cuda")
        HOLD.kernel().launch(1, 1, (50_000_000,))
        result = lk.transpose(x)
        del x
        torch.full(shape, 2.0, device="cuda")  # would take x's memory, and run first
    assert np.array_equal(result.get(), np.ones(shape))


def test_fp4_holds_two_values_an_element(torch, device):
    raw = torch.tensor([[0x21, 0xF7], [0x54, 0x0A]], dtype=torch.uint8, device=device)
    pairs, values = raw.view(torch.float4_e2m1fn_x2), [[0.5, 1, 6, -6], [2, 3, -1, 0]]
    assert lk.pack(pairs).unpack().tolist() == values
    assert lk.pack(pairs, "e4m3").unpack().tolist() == values
    assert lk.pack(pairs.T).unpack().tolist() == [[0.5, 1, 2, 3], [6, -6, -1, 0]]
    assert lk.transpose(pairs).unpack().tolist() == np.transpose(values).tolist()
    assert lk.quantize(pairs, "e2m1").dequantize().tolist() == values
    shared = lk.pack(pairs, "e2m1")
    raw.zero_()
    assert not shared.unpack().any()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_a_parameter_is_read_as_its_values(torch, device, dtype):
    values = [[1.0, -2.0], [0.5, 4.0]]
    weight = torch.nn.Parameter(torch.tensor(values, dtype=getattr(torch, dtype), device=device))
    assert lk.pack(weight, "e4m3").unpack().tolist() == values
    assert lk.quantize(weight, "e4m3", "mx").dequantize().tolist() == values
    assert to_cpu(lk.transpose(weight)).astype(float).T.tolist() == values
    assert to_cpu(lk.pack(weight, "e4m3") == weight).all()
