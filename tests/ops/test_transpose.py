import numpy as np
import pytest

from labkit import LabkitError
from labkit.analysis import Access
from labkit.cuda import cupy, gpu_backend, to_cpu
from labkit.layout import Layout, Swizzle, SwizzledLayout
from labkit.ops.transpose import (
    ELEMENT_BYTES,
    KERNELS,
    LADDER,
    VECTORIZED,
    transpose,
    transpose_on,
    vectorized_defines,
)
from labkit.packed import pack

DTYPES = ["uint8", "float16", "float32", "int64", "complex128"]
SHAPES = [(1, 1), (1, 70), (70, 1), (3, 300), (300, 3), (33, 65), (66, 130), (136, 264)]
VIEWS = [
    np.s_[:, :64],
    np.s_[8:, 8:72],
    np.s_[:, 1:65],
    np.s_[::2, ::3],
    np.s_[::-1],
    np.s_[:, ::-1],
    np.s_[::-1, 3:6],
    np.s_[:0],
]


def random_matrix(shape, dtype):
    nbytes = shape[0] * shape[1] * np.dtype(dtype).itemsize
    return np.random.default_rng(0).integers(0, 256, nbytes, np.uint8).view(dtype).reshape(shape)


def is_transpose(result, x):
    return (result.shape, result.dtype, result.tobytes()) == (x.T.shape, x.dtype, x.T.tobytes())


@pytest.mark.parametrize("view", [*VIEWS, np.s_[:1]], ids=str)
def test_numpy_gives_a_fresh_contiguous_copy(view):
    for x in (random_matrix((72, 80), "float32")[view], random_matrix((80, 72), "int8").T[view]):
        result = transpose(x)
        assert is_transpose(result, x)
        assert result.flags.c_contiguous and not np.shares_memory(result, x)


@pytest.mark.parametrize("shape", [(5, 11), (1, 16)])
def test_a_packed_tensor_stays_packed(shape):
    values = random_matrix(shape, "uint8") % 16
    x = pack(values, "uint4")
    result = transpose(x)
    assert result.tobytes() == pack(values.T, "uint4").tobytes()
    assert not np.shares_memory(result.storage, x.storage)


def test_refuses_with_the_reason():
    with pytest.raises(LabkitError, match=r"2-D.*\(2, 3, 4\)"):
        transpose(np.zeros((2, 3, 4)))
    with pytest.raises(LabkitError, match="equal length"):
        transpose([[1, 2], [3]])
    with pytest.raises(LabkitError, match='"swizzled"'):
        transpose(np.zeros((2, 3)), kernel="fast")


def test_the_vectorized_rungs_float_tile_is_conflict_free():
    tile = SwizzledLayout(Swizzle(4, 2, 6), Layout((64, 64), (64, 1)))
    for row, vector in np.ndindex(64, 16):
        assert tile(row, 4 * vector) == 4 * (row * 16 + (vector ^ row // 4))  # the kernel's offset
    squares = Layout(((16, 16), (4, 4)), ((4, 256), (64, 1)))
    write = Access.from_thread_value(squares, tile, 4, "store")
    assert write.conflicts(tile.layout, 32).ways == 8
    assert write.conflicts(tile, 32).conflict_free
    assert Access.rows(tile, 4).conflicts(tile, 32).conflict_free


@pytest.mark.nvrtc
@pytest.mark.parametrize("element_bytes", ELEMENT_BYTES)
def test_every_specialisation_of_the_vectorized_rung_stays_in_registers(element_bytes):
    for alignment in (1, 2, 4, 8):
        defines = vectorized_defines(element_bytes, alignment)
        resources = VECTORIZED.kernel(ELEMENT_BYTES=element_bytes, **defines).resources("sm_90")
        assert resources.stack_bytes == 0


@pytest.mark.gpu
@pytest.mark.parametrize("rung", KERNELS, ids=lambda rung: rung.name)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_kernel_on_any_shape(cp, guarded, rung, dtype):
    for shape in SHAPES:
        x = random_matrix(shape, dtype)
        target = guarded(shape[::-1], dtype)
        with gpu_backend() as backend:
            transpose_on(backend, cp.asarray(x), rung, target)
        assert is_transpose(target.get(), x), shape


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", [None, *(rung.name for rung in LADDER)])
def test_views_on_the_gpu(cp, kernel):
    x = random_matrix((72, 80), "float32")
    on_gpu = cp.asarray(x)
    pairs = [(on_gpu[view], x[view]) for view in VIEWS]
    pairs.append((on_gpu.T, x.T))
    pairs.append((cp.broadcast_to(on_gpu[0], (40, 80)), np.broadcast_to(x[0], (40, 80))))
    for view, expected in pairs:
        result = transpose(view, kernel)
        assert result.flags.c_contiguous and is_transpose(result.get(), expected), view.strides
        result.fill(0)
    assert on_gpu.get().tobytes() == x.tobytes()


@pytest.mark.gpu
def test_refuses_elements_that_the_gpu_cannot_load(cp):
    misaligned = cp.zeros(64, "float32")[1:33].view("complex64").reshape(4, 4)
    with pytest.raises(LabkitError, match="aligned elements"):
        transpose(misaligned)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", ["float32", "bfloat16", "float8_e4m3fn", "bool"])
def test_torch_tensors_give_numpy_or_cupy(device, name):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(random_matrix((72, 80), "uint8") % 8).to(getattr(torch, name)).to(device)
    for view in (x, x[1::2, 3:], x[:0], x[:, 2:3], x.T):
        result = transpose(view)
        if (device, name) == ("cuda", "float8_e4m3fn"):
            assert (result.dtype.name, result.device) == ("e4m3", "gpu")
            result = result.unpack()
        else:
            assert isinstance(result, np.ndarray if device == "cpu" else cupy().ndarray)
            assert (result.dtype.name, result.flags.c_contiguous) == (name, True)
        assert np.array_equal(to_cpu(result).astype(float), view.cpu().float().numpy().T)


@pytest.mark.gpu
def test_torch_work_on_a_side_stream_is_waited_for():
    torch = pytest.importorskip("torch")
    values = torch.from_numpy(random_matrix((72, 80), "int32"))
    source, x = values.cuda(), torch.zeros_like(values).cuda()
    transpose(x)  # compiles
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        assert np.array_equal(transpose(x.copy_(source)).get(), values.numpy().T)


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize("shape", [(65544, 65536), (2**31 + 5, 2)])
def test_more_elements_than_32_bits_can_count(cp, shape):
    words = cp.random.default_rng(0).integers(0, 2**32, shape[0] * shape[1] // 4 + 1, np.uint32)
    x = words.view(np.uint8)[: shape[0] * shape[1]].reshape(shape)
    result = transpose(x)
    for part in (np.s_[:100], np.s_[-100:], np.s_[:: shape[0] // 100]):
        assert (result[:, part] == x[part].T).all()
