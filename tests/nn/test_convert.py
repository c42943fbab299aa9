"""Whole models, against torch on the dequantised weights."""

import copy

import pytest

import labkit as lk

torch = pytest.importorskip("torch")

from safetensors.torch import load_model, save_model  # noqa: E402

from labkit.nn import QuantizedLinear, quantize_model  # noqa: E402

nn = torch.nn


def llama(device, dtype=torch.float16):
    """SmolLM2-135M's layers, with random weights, but two of them and a small vocabulary."""
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(
        vocab_size=512,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=2,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    with torch.device(device):
        return transformers.LlamaForCausalLM(config).to(dtype).eval()


def converted_and_plain(model, *args, **options):
    plain = copy.deepcopy(model)
    report = quantize_model(model, *args, **options)
    for name in report.converted:
        original = model.get_submodule(name).weight
        weight = plain.get_submodule(name).weight
        weight.data = torch.from_dlpack(lk.quantize(weight, *args).dequantize()).to(original.dtype)
    return report, plain


def assert_close(got, wanted):
    assert (got - wanted).abs().max() <= 0.01 * wanted.abs().max()


def three_layers():
    return nn.Sequential(nn.Linear(64, 64), nn.Sequential(nn.Linear(64, 48), nn.Linear(48, 8)))


@torch.no_grad()
def test_a_llama_generates_compiles_and_keeps_its_tied_head(device):
    model, ids = llama(device), torch.randint(512, (2, 7), device=device)
    report, plain = converted_and_plain(model, "int4", "block")
    assert len(report.converted) == 14
    assert report.left == {"lm_head": "its weights are also model.embed_tokens.weight"}
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert report.bytes_after < 0.34 * report.bytes_before
    assert_close(model(ids).logits, plain(ids).logits)
    assert model.generate(ids, min_new_tokens=2, max_new_tokens=2).shape == (2, 9)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_close(compiled(ids, use_cache=False).logits, plain(ids).logits)


@torch.no_grad()
def test_a_saved_llama_loads_on_the_cpu(device, tmp_path):
    model, ids = llama(device), torch.randint(512, (1, 5))
    quantize_model(model, "e2m1", "nvfp4")
    save_model(model, tmp_path / "model.safetensors")
    loaded = llama("cpu")
    quantize_model(loaded, "e2m1", "nvfp4")
    load_model(loaded, tmp_path / "model.safetensors")
    assert_close(loaded(ids).logits, model(ids.to(device)).logits.cpu())


@torch.no_grad()
def test_from_pretrained_refuses_a_quantised_folder_and_the_docs_way_loads_it(tmp_path):
    model, ids = llama("cpu"), torch.randint(512, (1, 5))
    quantize_model(model, "int4", "block")
    model.save_pretrained(tmp_path)
    with pytest.raises(RuntimeError, match="mismatch"):
        type(model).from_pretrained(tmp_path)
    loaded = llama("cpu")
    quantize_model(loaded, "int4", "block")
    load_model(loaded, tmp_path / "model.safetensors")
    assert torch.equal(loaded(ids).logits, model(ids).logits)


@pytest.mark.parametrize("assign", [True, False])
def test_a_model_on_the_meta_device_loads_with_no_float_weights(device, assign):
    model, x = three_layers().to(device), torch.randn(3, 64, device=device)
    quantize_model(model, "int4", "row")
    with torch.device("meta"):
        empty = three_layers()
    quantize_model(empty, "int4", "row")
    if not assign:
        with pytest.raises(lk.LabkitError, match="no weights yet"):
            empty.to_empty(device=device)(x)
    empty.load_state_dict(model.state_dict(), assign=assign)
    assert torch.equal(empty.to(device)(x), model(x))


def test_shared_layers_and_weights_stay_shared(device):
    first, second = nn.Linear(64, 64), nn.Linear(64, 64)
    second.weight = first.weight
    model, x = nn.Sequential(first, second, first), torch.randn(3, 64, device=device)
    plain, report = copy.deepcopy(model), quantize_model(model, "int4", "row")
    plain[0].weight.data = model[0].weight.dequantize()
    assert report.bytes_after == 64 * 64 // 2 + 3 * 4 * 64
    model = copy.deepcopy(model.to(device))
    model.load_state_dict(model.state_dict())
    assert model[0] is model[2] and model[0] is not model[1] and model[0].weight is model[1].weight
    assert_close(model(x), plain.to(device)(x))


@pytest.mark.parametrize(
    ("skip", "converted"),
    [("1.1", ("0", "1.0")), ("1", ("0",)), (["0"], ("1.1",)), ("1.*", ("0",))],
)
def test_skip_takes_whole_parts_of_names(skip, converted):
    model = three_layers()
    assert quantize_model(model, "int4", skip=skip).converted == converted
    quantized = [name for name, each in model.named_modules() if isinstance(each, QuantizedLinear)]
    assert tuple(quantized) == converted


@torch.no_grad()
def test_torchs_fused_transformer_layer_uses_the_quantised_ones(device):
    model = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).to(device).eval()
    report, plain = converted_and_plain(model, "int4", "row")
    assert report.converted == ("linear1", "linear2") and list(report.left) == [
        "self_attn.out_proj"
    ]
    x = torch.randn(2, 5, 64, device=device)
    assert_close(model(x), plain(x))


def test_code_that_passes_a_layers_weight_to_linear_works():
    layer, x = QuantizedLinear.from_linear(nn.Linear(64, 8), "Q8_0"), torch.randn(3, 64)
    linear = nn.functional.linear
    assert torch.equal(linear(x, layer.weight, layer.bias), layer(x))
    assert torch.equal(linear(input=x, weight=layer.weight, bias=layer.bias), layer(x))


def test_a_layer_with_hooks_is_left():
    model = three_layers()
    model[0].register_forward_hook(lambda *_: None)
    assert "Left 0: it has hooks" in str(quantize_model(model, "int4"))


def test_a_refusal_leaves_the_model_as_it_was():
    model = three_layers()
    before = list(model.modules())
    refusals = {
        "1.1 cannot be quantised": lambda: quantize_model(model, "Q4_0"),
        "skip has 'head'": lambda: quantize_model(model, "int4", skip="head"),
        "no nn.Linear.*named in skip": lambda: quantize_model(model, "int4", skip="*"),
        "from_linear": lambda: quantize_model(model[0], "int4"),
    }
    for message, call in refusals.items():
        with pytest.raises(lk.LabkitError, match=message):
            call()
    assert list(model.modules()) == before
