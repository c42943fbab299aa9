"""`lk.gemm` as an operator of torch's, which autograd and torch.compile can see.

An operator takes only tensors and numbers. So it is given the tensor of a layer's codes, and finds
the rest of the weights by that tensor's address.
"""

import weakref
from typing import Any

import torch

from labkit.errors import LabkitError
from labkit.ops.gemm.weights import multiply, read_call
from labkit.ops.gemm.weights.reordered import ReorderedWeights
from labkit.packed import Quantized

Held = Quantized | ReorderedWeights

_by_address: weakref.WeakValueDictionary[tuple[int, int], Held] = weakref.WeakValueDictionary()


def codes_of(weights: Held) -> torch.Tensor:
    """A uint8 view of the codes, which stands for `weights` for as long as they live."""
    packed = weights.values if isinstance(weights, Quantized) else weights.codes
    with torch.inference_mode(False):  # or autograd could not keep it for the backward pass
        codes = torch.from_dlpack(packed._storage)
    _by_address[codes.get_device(), codes.data_ptr()] = weights
    return codes


def weights_of(codes: torch.Tensor) -> Held:
    weights = _by_address.get((codes.get_device(), codes.data_ptr()))
    if weights is not None:
        return weights
    if codes.numel() == 0:
        raise LabkitError(
            "This layer was made on the meta device, and has no weights yet. Give it some with "
            "load_state_dict."
        )
    raise LabkitError(
        "A quantised layer's codes were copied without the layer, as DataParallel, offloading and "
        "a saved export do. Move the layer with .to(device), or copy it with copy.deepcopy."
    )


def as_stored(weights: Held) -> Quantized:
    return weights if isinstance(weights, Quantized) else weights.restore()


def _linear(x: torch.Tensor, codes: torch.Tensor, n: int, bias: Any) -> torch.Tensor:
    result = x.new_empty((*x.shape[:-1], n))
    multiply(read_call(x, weights_of(codes), takes_float32=True), bias=bias, out=result)
    return result


def _dequantize(codes: torch.Tensor, n: int, k: int) -> torch.Tensor:
    return torch.from_dlpack(as_stored(weights_of(codes)).dequantize())


def _remember(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    x, codes, n, _ = inputs
    ctx.save_for_backward(codes)
    ctx.weights_shape = n, x.shape[-1]


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
    """For the input and the bias. Codes have no gradient."""
    of_x = of_bias = None
    if ctx.needs_input_grad[0]:
        of_x = gradient @ dequantize(*ctx.saved_tensors, *ctx.weights_shape).to(gradient.dtype)
    if ctx.needs_input_grad[3]:
        of_bias = gradient.reshape(-1, gradient.shape[-1]).sum(0)
    return of_x, None, None, of_bias


# torch.library.custom_op would do the same, with more checks in Python on every call.
torch.library.define("labkit::linear", "(Tensor x, Tensor codes, SymInt n, Tensor? bias) -> Tensor")
torch.library.impl("labkit::linear", ("cpu", "cuda"), _linear)
torch.library.register_fake("labkit::linear", lambda x, _, n, bias: x.new_empty((*x.shape[:-1], n)))
torch.library.register_autograd("labkit::linear", _backward, setup_context=_remember)
linear = torch.ops.labkit.linear.default

torch.library.define("labkit::dequantize", "(Tensor codes, SymInt n, SymInt k) -> Tensor")
torch.library.impl("labkit::dequantize", ("cpu", "cuda"), _dequantize)
torch.library.register_fake(
    "labkit::dequantize", lambda codes, n, k: codes.new_empty((n, k), dtype=torch.float32)
)
dequantize = torch.ops.labkit.dequantize.default
