import ml_dtypes
import numpy as np
import pytest

from labkit.cuda import gpu_backend
from labkit.errors import LabkitError
from labkit.formats import FLOAT_TYPES, bytes_needed, float_type
from labkit.ops.fp8_conversion import encode_in_hardware
from labkit.packed import PackedTensor, decode, encode, pack
from labkit.packed.plans.floats import pack_floats_plan, unpack_floats_plan

EVERY_FLOAT16 = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
each_format = pytest.mark.parametrize("kind", FLOAT_TYPES, ids=str)


def hard_values(kind, dtype):
    """Every float16, the neighbours of every tie, and random bit patterns."""
    ladder = kind.values[: kind.max_code + 1].astype(np.float64)
    ties = ((ladder[:-1] + ladder[1:]) / 2).astype(dtype)
    random = np.frombuffer(np.random.default_rng(0).bytes(80_008), dtype)
    with np.errstate(invalid="ignore"):
        halves = EVERY_FLOAT16.astype(dtype)
    values = np.concatenate(
        [halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), random]
    )
    return values if kind.nan_code else values[~np.isnan(values)]


def test_codes_are_packed_low_bits_first():
    assert pack([0.5, -6, 1], "e2m1").tobytes().hex() == "f102"
    assert pack([1, 1, 1, 1], "e2m3").tobytes() == (0b001000_001000_001000_001000).to_bytes(
        3, "little"
    )


@each_format
def test_views_assignment_and_exchange_keep_every_code(kind):
    codes = np.arange(1 << kind.bits, dtype=np.uint8).reshape(4, -1)
    tensor = pack(codes.view(kind.ml_dtype))
    assert (tensor.dtype, tensor.nbytes) == (kind, codes.size * kind.bits // 8)
    assert tensor.T[1:].unpack().tobytes() == decode(codes.T[1:], kind).tobytes()
    other = pack(np.ones(codes.shape), kind)
    other[::-1] = tensor
    assert other.to_ml_dtypes().view(np.uint8).tolist() == codes[::-1].tolist()


def test_comparison_is_by_value():
    assert (pack([0.0, np.nan], "e4m3") == pack([-0.0, np.nan], "e4m3")).tolist() == [True, False]


def test_one_format_converts_to_another():
    wide = np.array([1.75, 57344], ml_dtypes.float8_e5m2)
    assert pack(wide, "e4m3").unpack().tolist() == [1.75, 448]
    assert pack(pack(wide), "e2m1").unpack().tolist() == [2, 6]


def test_keywords_of_the_other_kind_of_type_are_refused():
    with pytest.raises(LabkitError, match="saturate=True"):
        pack([1], "e4m3", overflow="clip")
    with pytest.raises(LabkitError, match='overflow="clip"'):
        pack([1], "int4", rounding="toward_zero")


@pytest.mark.gpu
@each_format
@pytest.mark.parametrize(
    ("source", "rounding", "saturate"),
    [
        (np.float32, "nearest_even", True),
        (np.float64, "nearest_even", False),
        (np.float32, "toward_zero", False),
        (np.float32, "stochastic", False),
    ],
)
def test_the_gpu_rounds_as_the_cpu_does(cp, kind, source, rounding, saturate):
    values = hard_values(kind, source)
    keywords = {"rounding": rounding, "saturate": saturate, "seed": 2**63 + 5}
    assert (
        pack(cp.array(values), kind, **keywords).tobytes()
        == pack(values, kind, **keywords).tobytes()
    )


@pytest.mark.gpu
@pytest.mark.parametrize("source", [np.float16, np.int8, np.int64])
def test_other_input_types_on_the_gpu(cp, source):
    values = np.frombuffer(np.random.default_rng(0).bytes(8000), source)
    values = values[~np.isnan(values)]
    assert (encode(cp.array(values), "e8m0").get() == encode(values, "e8m0")).all()


@pytest.mark.gpu
@each_format
def test_the_gpu_decodes_every_code(cp, kind):
    codes = np.arange(1 << kind.bits, dtype=np.uint8)
    assert decode(cp.array(codes), kind).get().tobytes() == kind.values.tobytes()
    tensor = pack(codes.view(kind.ml_dtype)).to("gpu")
    for part in (np.s_[1:], np.s_[::-3]):
        assert tensor[part].unpack().get().tobytes() == kind.values[part].tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["e4m3", "e2m3", "e2m1"])
@pytest.mark.parametrize("count", [1, 3, 4, 4099])
def test_ragged_and_unaligned_runs_stay_inside_their_arrays(cp, guarded, name, count):
    kind, values = float_type(name), np.linspace(-5, 5, count + 1, dtype=np.float32)
    storage, back = guarded(bytes_needed(count, kind.bits), np.uint8), guarded(count, np.float32)
    with gpu_backend() as backend:
        plan = pack_floats_plan(count, values.dtype, kind, kind.bits, "nearest_even", True)
        assert not backend.raises_flag(plan, values=cp.array(values)[1:], storage=storage, seed=0)
        plan = unpack_floats_plan(storage.size, 0, count, kind, kind.bits)
        backend.run(plan, storage=storage, values=back)
    assert storage.get().tobytes() == pack(values[1:], kind).tobytes()
    assert (back.get() == pack(values[1:], kind).unpack()).all()


@pytest.mark.gpu
def test_the_gpu_refuses_nan_that_has_no_code(cp):
    with pytest.raises(LabkitError, match=r"values\[1\] is nan"):
        pack(cp.array([1, np.nan], np.float32), "e2m1")


@pytest.mark.gpu
@pytest.mark.hopper
@pytest.mark.parametrize("name", ["e4m3", "e5m2"])
def test_saturating_agrees_with_the_hardware_conversion(name):
    values = hard_values(float_type(name), np.float32)
    expected = encode(values, name)
    expected[np.isnan(values)] = 0x7F  # the hardware has one NaN
    assert (encode_in_hardware(values, name).get() == expected).all()


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_torch_float8_comes_in_without_a_copy(device, name):
    torch = pytest.importorskip("torch")
    whole = torch.linspace(-9, 9, 48).reshape(6, 8).to(getattr(torch, name)).to(device)
    for source in (whole, whole.T, whole[1:, 2:7]):
        tensor = pack(source)
        assert torch.from_dlpack(tensor.storage).data_ptr() == source.data_ptr()
        assert tensor.unpack().tolist() == source.cpu().float().tolist()
    over_bytes = PackedTensor.frombuffer(whole, name, (6, 8))
    assert torch.from_dlpack(over_bytes.storage).data_ptr() == whole.data_ptr()
    assert pack(whole, "e2m1")[0, 0] == -6
    assert decode(whole, name).tolist() == whole.cpu().float().tolist()
