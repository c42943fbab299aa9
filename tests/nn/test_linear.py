"""One quantised layer, against torch on the dequantised weights."""

import copy
import gc
import io
import weakref

import numpy as np
import pytest

import labkit as lk

torch = pytest.importorskip("torch")

from safetensors.torch import load_file, save_file  # noqa: E402

from labkit.nn import QuantizedLinear  # noqa: E402

N, K = 70, 320
TOLERANCE = {torch.float32: 1e-5, torch.float16: 3e-3, torch.bfloat16: 2e-2}


def numbers(seed=0):
    return np.random.default_rng(seed).standard_normal((N, K), np.float32)


def with_act_order(x):
    made = lk.quantize(x, "uint4", "block", block=64, zero_point=True)
    order = np.random.default_rng(0).permutation(K)
    scales = torch.tensor(made.scales).bfloat16()
    return lk.Quantized.from_parts(
        made.values, scales, 64, zero_points=made.zero_points, column_order=order
    )


FORMATS = {
    "int4": lambda x: lk.quantize(x, "int4", "block"),
    "nvfp4": lambda x: lk.quantize(x, "e2m1", "nvfp4"),
    "ternary": lambda x: lk.quantize(x, "ternary"),
    "Q4_0": lambda x: lk.quantize(x, "Q4_0"),
    "act-order": with_act_order,
}


def layer_of(format="int4", device="cpu", dtype=torch.float16, seed=0):
    weights = FORMATS[format](numbers(seed))
    return QuantizedLinear(weights, np.arange(N) + seed).to(device, dtype)


def assert_product(result, x, format="int4", seed=0):
    weights = torch.tensor(FORMATS[format](numbers(seed)).dequantize()).double()
    expected = x.detach().cpu().double() @ weights.T + torch.arange(N) + seed
    assert (result.shape, result.dtype, result.device) == (expected.shape, x.dtype, x.device)
    if x.numel():
        assert (result.cpu() - expected).abs().max() <= TOLERANCE[x.dtype] * expected.abs().max()


def tokens(device, dtype=torch.float16, batch=(3,)):
    return torch.randn(*batch, K, device=device, dtype=dtype)


def assert_same_state(got, wanted):
    assert got.keys() == wanted.keys()
    for name, tensor in wanted.items():
        assert got[name].dtype == tensor.dtype and torch.equal(got[name].cpu(), tensor.cpu()), name


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("batch", [(), (2, 5), (0,)])
def test_any_leading_axes_in_each_type(device, dtype, batch):
    x = tokens(device, dtype, batch)
    assert_product(layer_of("int4", device, dtype)(x), x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_strided_input(device, dtype):
    x = torch.randn(K, 2, 4, device=device, dtype=dtype).permute(2, 1, 0)[:3]
    assert_product(layer_of("int4", device, dtype)(x), x)


@pytest.mark.parametrize("format", FORMATS)
def test_casts_and_moves_change_no_code_or_scale(device, format):
    layer = layer_of(format, dtype=torch.float32)
    before = layer.weight.state_dict()
    layer.half().to(device).bfloat16().double().type(torch.float16).cpu().to(device).half()
    assert_same_state(layer.weight.state_dict(), before)
    assert (layer.weight.dtype, layer.weight.device.type) == (torch.float16, device)
    x = tokens(device)
    assert_product(layer(x), x, format)


@pytest.mark.parametrize("format", FORMATS)
def test_a_state_dict_goes_through_safetensors_to_the_other_device(device, format, tmp_path):
    for source, target in (device, "cpu"), ("cpu", device):
        save_file(layer_of(format, source, seed=1).state_dict(), tmp_path / "layer.safetensors")
        layer, x = layer_of("int4", target), tokens(target)
        layer.load_state_dict(load_file(tmp_path / "layer.safetensors", device=source))
        assert_product(layer(x), x, format, seed=1)


def test_a_state_dict_holds_the_plain_byte_format(device):
    weights, state = FORMATS["int4"](numbers()), layer_of("int4", device).state_dict()
    assert set(state) == {"bias", "weight", "weight.values", "weight.scales"}
    assert state["weight.values"].numpy().tobytes() == weights.values.tobytes()
    assert np.array_equal(state["weight.scales"], weights.scales)


def test_a_stored_state_of_format_1_loads():
    description = (
        b'{"format":1,"parts":["values","scales"],'
        b'"packed":{"values":{"dtype":"int4","shape":[1,2]}},"block":[1,0]}'
    )
    layer = QuantizedLinear.from_linear(torch.nn.Linear(2, 1, bias=False), "int8")
    state = {
        "weight.values": torch.tensor([0xF3], dtype=torch.uint8),
        "weight.scales": torch.tensor([[0.5]]),
        "weight": torch.tensor(list(description), dtype=torch.uint8),
    }
    layer.load_state_dict(state)
    assert layer.weight.dequantize().tolist() == [[1.5, -0.5]]


def test_a_wrong_state_is_refused_and_changes_no_weight():
    layer = layer_of()
    good = layer.state_dict()
    other = QuantizedLinear(FORMATS["int4"](numbers()[:, :128]), np.arange(N)).state_dict()
    wrong_states = {
        r"shape \(70, 128\)": other,
        "description is damaged": {name: tensor.half() for name, tensor in good.items()},
        "Missing.*weight.scales": {name: good[name] for name in good if name != "weight.scales"},
        'Missing.*"weight"': {name: good[name] for name in good if name != "weight"},
        "not quantised": {"weight": torch.zeros(N, K), "bias": good["bias"]},
        "Unexpected.*weight.extra": good | {"weight.extra": good["bias"]},
        "buffer has 10": good | {"weight.values": good["weight.values"][:10]},
    }
    for message, state in wrong_states.items():
        with pytest.raises(RuntimeError, match=message):
            layer.load_state_dict(state)
        assert_same_state(layer.state_dict(), good)


def test_plain_and_quantised_layers_refuse_each_others_state_even_when_lenient():
    plain, quantised = torch.nn.Linear(K, N), layer_of()
    with pytest.raises(RuntimeError, match="size mismatch for weight"):
        plain.load_state_dict(quantised.state_dict(), strict=False)
    with pytest.raises(RuntimeError, match="not quantised"):
        quantised.load_state_dict(plain.state_dict(), strict=False)


def test_copies_are_independent(device):
    weights, file = FORMATS["int4"](numbers()), io.BytesIO()
    layer = QuantizedLinear(weights, np.arange(N)).to(device).half()
    weights.values[...] = 0
    layer.weight.quantized().values[...] = 0
    layer.state_dict()["weight.values"].zero_()
    torch.save(layer, file)
    copied, x = copy.deepcopy(layer), tokens(device)
    layer.load_state_dict(layer_of(seed=1).state_dict())
    assert_product(layer(x), x, seed=1)
    del layer
    assert_product(copied(x), x)
    loaded = torch.load(io.BytesIO(file.getvalue()), "cpu", weights_only=False)
    assert_product(loaded(x.cpu()), x.cpu())


def test_weights_are_freed_with_their_layer(device):
    layer = layer_of(device=device)
    layer(tokens(device))
    held = weakref.ref(layer.weight._held)
    del layer
    assert held() is None


def test_gradients_reach_the_input_and_the_bias(device):
    with torch.inference_mode():
        weight = layer_of("nvfp4", device, torch.float32).weight
    layer = QuantizedLinear(weight, np.arange(N))
    x = tokens(device, torch.float32, (2, 5)).requires_grad_()
    plain = torch.nn.functional.linear(x, weight.dequantize(), layer.bias)
    got, wanted = (
        torch.autograd.grad(y.square().sum(), (x, layer.bias)) for y in (layer(x), plain)
    )
    for ours, theirs in zip(got, wanted, strict=True):
        assert (ours - theirs).abs().max() <= 1e-5 * theirs.abs().max()
    assert [name for name, _ in layer.named_parameters()] == ["bias"]


def test_autocast(device):
    layer, x = layer_of("int4", device, torch.float32), tokens(device, torch.float32)
    with torch.autocast(device, torch.float16):
        result = layer(x)
    assert_product(result, x.half())


def test_the_operator_keeps_torchs_rules(device):
    layer, x = layer_of(device=device), tokens(device).requires_grad_()
    torch.library.opcheck(
        torch.ops.labkit.linear.default,
        (x, layer.weight.codes, N, layer.bias),
        test_utils=("test_autograd_registration",),
    )


def test_compiles_whole_with_any_batch_and_gradients(device):
    layer = layer_of(device=device)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for batch in (3,), (9,):
        x = tokens(device, batch=batch).requires_grad_()
        assert_product(compiled(x), x)
        ours, eager = (torch.autograd.grad(each(x).sum(), x)[0] for each in (compiled, layer))
        assert torch.equal(ours, eager)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_a_graph_needs_no_warm_up_and_sees_loaded_weights(dtype):
    layer, x, graph = layer_of("int4", "cuda", dtype), tokens("cuda", dtype), torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        result = layer(x)
    for seed in 0, 1:
        x.normal_()
        layer.load_state_dict(layer_of(seed=seed).state_dict())
        graph.replay()
        assert_product(result, x, seed=seed)


@pytest.mark.gpu
def test_compiles_to_cuda_graphs():
    layer = layer_of(device="cuda")
    compiled = torch.compile(layer, fullgraph=True, mode="reduce-overhead")
    with torch.no_grad():
        for _ in range(4):  # it warms up, records, and replays
            x = tokens("cuda")
            assert_product(compiled(x), x)


@pytest.mark.gpu
def test_the_gpu_holds_one_copy_in_torchs_memory(cp):
    gc.collect()
    before = torch.cuda.memory_allocated(), cp.get_default_memory_pool().used_bytes()
    linear = torch.nn.Linear(2048, 2048, bias=False, device="cuda", dtype=torch.float16)
    layer = QuantizedLinear.from_linear(linear, "int4", "block")
    del linear
    layer(torch.ones(2048, device="cuda", dtype=torch.float16))
    assert torch.cuda.memory_allocated() - before[0] < 2048 * 2048 * 4.5 / 8
    assert cp.get_default_memory_pool().used_bytes() == before[1]
    layer.cpu()
    assert torch.cuda.memory_allocated() == before[0]


@pytest.mark.gpu
def test_weights_from_cupy_and_input_from_the_wrong_device():
    layer = QuantizedLinear(FORMATS["int4"](numbers()).to("gpu"), np.arange(N)).half()
    x = tokens("cuda")
    assert_product(layer(x), x)
    with pytest.raises(lk.LabkitError, match="input is on cpu, but the layer is on cuda:0"):
        layer(x.cpu())


def test_refusals_name_the_cause():
    layer, x = layer_of(), tokens("cpu")
    refusals = {
        "dense torch tensor, but got ndarray": lambda: layer(np.ones(4, np.float32)),
        "but got torch.sparse_coo": lambda: layer(torch.ones(2, 4).to_sparse()),
        r"\(\.\.\., 320\)": lambda: layer(x[:, :5]),
        "torch.float64": lambda: layer(x.double()),
        "from_linear": lambda: QuantizedLinear(torch.nn.Linear(2, 2)),
        r"must have shape \(70,\)": lambda: QuantizedLinear(layer.weight, [1, 2]),
        "must be a matrix": lambda: QuantizedLinear(lk.quantize([1.0], "int4")),
        "skip=": lambda: torch.matmul(x, layer.weight),
        "without the layer": lambda: torch.ops.labkit.linear(x, layer.weight.codes + 0, N, None),
    }
    for message, call in refusals.items():
        with pytest.raises(lk.LabkitError, match=message):
            call()
    with pytest.raises(AttributeError, match="skip="):
        _ = layer.weight.T
