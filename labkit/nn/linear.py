"""The layer that takes the place of `torch.nn.Linear`."""

from typing import Any

import torch

from labkit.cuda import to_cpu
from labkit.cuda.border.arrays import to_float32
from labkit.errors import LabkitError
from labkit.nn.state import DESCRIPTION
from labkit.nn.weight import QuantizedWeight
from labkit.packed import Quantized, quantize
from labkit.packed.arrays import as_numbers


class QuantizedLinear(torch.nn.Module):
    """`x @ weight.T + bias` by `lk.gemm`, for `x` of shape (..., K) and a `Quantized` (N, K).

    The layer keeps a copy of the weights, on their device. Gradients reach `x` and the bias.

    >>> layer = QuantizedLinear(quantize([[1.0, -3.0], [0.0, 600.0]], "e2m1", "row"))
    >>> layer(torch.tensor([2.0, 1.0]))
    tensor([ -1., 600.])
    """

    def __init__(self, weight: Quantized | QuantizedWeight, bias: Any = None) -> None:
        """`weight` may also be another quantised layer's `.weight`, which the two then share."""
        super().__init__()
        if isinstance(weight, Quantized):
            weight = QuantizedWeight.of(weight, torch.get_default_dtype())
        if not isinstance(weight, QuantizedWeight):
            raise LabkitError(
                f"QuantizedLinear takes a result of lk.quantize, but got {type(weight).__name__}. "
                'For a layer, call QuantizedLinear.from_linear(layer, "int4", "block").'
            )
        self.out_features, self.in_features = weight.shape
        self.weight = weight
        self.register_parameter("bias", None if bias is None else _as_bias(bias, weight))

    @classmethod
    def from_linear(cls, linear: Any, *args: Any, **options: Any) -> "QuantizedLinear":
        """From an `nn.Linear`, whose bias it shares. The rest are `lk.quantize`'s arguments."""
        if not isinstance(linear, torch.nn.Linear):
            raise LabkitError(
                f"from_linear takes an nn.Linear, but got {type(linear).__name__}. For a whole "
                "model, call quantize_model."
            )
        plain = linear.weight
        if plain.is_meta:
            weight = QuantizedWeight(tuple(plain.shape), plain.dtype)
        else:
            weight = QuantizedWeight.of(
                quantize(plain, *args, **options), plain.dtype, plain.device
            )
        return cls(weight, linear.bias).train(linear.training)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return self.weight.forward(input, self.bias)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        """torch hands `.weight` only the entries below its name, so move the description there."""
        if (key := f"{prefix}weight") in state_dict:
            state_dict[f"{key}.{DESCRIPTION}"] = state_dict.pop(key)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


def _as_bias(given: Any, weight: QuantizedWeight) -> torch.nn.Parameter:
    bias = given
    if not (isinstance(given, torch.nn.Parameter) and given.device == weight.device):
        numbers = given if isinstance(given, torch.Tensor) else _as_tensor(given)
        bias = torch.nn.Parameter(numbers.detach().to(weight.device, weight.dtype, copy=True))
    if bias.shape != weight.shape[:1]:
        raise LabkitError(
            f"bias has shape {tuple(bias.shape)}, but must have shape ({weight.shape[0]},): a "
            "number for each row of the weights."
        )
    return bias


def _as_tensor(numbers: Any) -> torch.Tensor:
    return torch.tensor(to_cpu(to_float32(as_numbers(numbers, "bias"))))
