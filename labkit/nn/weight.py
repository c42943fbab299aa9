"""The weights of a quantised layer, as a module that moves, copies and saves itself."""

from collections.abc import Callable
from typing import Any

import torch

from labkit.cuda import gpu_backend
from labkit.cuda.border.owners import gpu_of
from labkit.errors import LabkitError
from labkit.nn import operators
from labkit.nn.state import DESCRIPTION, description_in, state_of, weights_in
from labkit.ops.gemm.weights.reordered import ReorderedWeights, matrix_shape
from labkit.packed import Quantized

_TENSOR_CORE_TYPES = (torch.float16, torch.bfloat16)
ACTIVATION_TYPES = (*_TENSOR_CORE_TYPES, torch.float32)
_NOT_A_TENSOR = (
    "Quantised weights are not a tensor. Leave their layer out with skip=, or use "
    "weight.dequantize()."
)


class QuantizedWeight(torch.nn.Module):
    """One copy of a matrix: as it is stored on the CPU, and reordered on a GPU.

    `dtype` is that of the model around it. Layers that shared a parameter share one of these.
    """

    def __init__(self, shape: tuple[int, int], dtype: torch.dtype) -> None:
        """It starts on the meta device, with no weights."""
        super().__init__()
        if 0 in shape:
            raise LabkitError(f"The weights have shape {shape}, so there is nothing to quantise.")
        self.shape, self.dtype = torch.Size(shape), dtype
        self._held: operators.Held | None = None
        self.register_buffer("codes", _no_codes(torch.device("meta")), persistent=False)

    @classmethod
    def of(cls, weights: Quantized, dtype: torch.dtype, device: Any = None) -> "QuantizedWeight":
        """A copy of `weights`, on their own device unless `device` names another."""
        made, gpu = cls(matrix_shape(weights), dtype), gpu_of(weights.values)
        source = torch.device("cpu") if gpu is None else torch.device("cuda", gpu)
        if source.type == "cuda" and device in (None, source):
            made._hold(weights)
        else:
            made._hold(weights_in(state_of(weights), device or source))
        return made

    @property
    def device(self) -> torch.device:
        return self.codes.device

    @property
    def nbytes(self) -> int:
        """The memory that it takes where it is now."""
        return 0 if self._held is None else self._held.nbytes

    def quantized(self) -> Quantized:
        """A copy of the codes and the scales, on the same device."""
        return weights_in(state_of(self._stored()), self.device)

    def dequantize(self) -> torch.Tensor:
        """The numbers that the codes stand for, as a new float32 tensor."""
        return operators.dequantize(self.codes, *self.shape)

    def forward(self, x: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        """`x @ self.T + bias`, in the type of `x`."""
        if not isinstance(x, torch.Tensor) or x.layout != torch.strided:
            given = getattr(x, "layout", type(x).__name__)
            raise LabkitError(f"This layer takes a dense torch tensor, but got {given}.")
        if not x.is_meta and torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))
        n, k = self.shape
        if x.dtype not in ACTIVATION_TYPES or x.shape[-1:] != (k,):
            raise LabkitError(
                f"This layer takes float16, bfloat16 or float32 of shape (..., {k}), but got "
                f"{x.dtype} of shape {tuple(x.shape)}."
            )
        if x.device != self.codes.device:
            raise LabkitError(
                f"The input is on {x.device}, but the layer is on {self.codes.device}. Move one "
                "of them with .to(device)."
            )
        return operators.linear(x, self.codes, n, bias)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """For code that reads `layer.weight`. Seeing this, torch's fused layers call the layer."""
        given = dict(zip(("input", "weight", "bias"), args, strict=False)) | (kwargs or {})
        if function is torch.nn.functional.linear and isinstance(given["weight"], cls):
            return given["weight"](given["input"], given.get("bias"))
        name = getattr(function, "__name__", function)
        raise LabkitError(f"{name} was given a layer's weights. {_NOT_A_TENSOR}")

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            raise AttributeError(f"These weights have no .{name}. {_NOT_A_TENSOR}") from None

    def extra_repr(self) -> str:
        return f"{self.shape[0]} x {self.shape[1]}, {self.nbytes:,} bytes"

    def _hold(self, weights: Quantized) -> None:
        """On the CPU, `weights` must be in nobody else's hands."""
        self._held = weights if weights.device == "cpu" else ReorderedWeights(weights)
        self.codes = operators.codes_of(self._held)
        self._prepare()

    def _prepare(self) -> None:
        """Make the 16-bit scales now: a first call may come inside a graph's memory pool."""
        if isinstance(self._held, ReorderedWeights):
            # Under autocast, a float32 model may use either type.
            for dtype in {self.dtype} & {*_TENSOR_CORE_TYPES} or _TENSOR_CORE_TYPES:
                self._held.prepare(str(dtype).removeprefix("torch."))

    def _stored(self) -> Quantized:
        return operators.as_stored(self._held or operators.weights_of(self.codes))

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> "QuantizedWeight":
        """`.to`, `.cuda`, `.half` and the like. `fn` never sees the codes or the scales."""
        wanted = fn(torch.empty(0, dtype=self.dtype, device=self.device))
        if wanted.device.type not in ("cpu", "cuda", "meta"):
            raise LabkitError(f"Quantised layers run on cpu and cuda, but not on {wanted.device}.")
        self.dtype = wanted.dtype
        if self._held is None or wanted.is_meta:
            self._held, self.codes = None, _no_codes(wanted.device)
        elif wanted.device != self.device:
            self._hold(weights_in(state_of(self._stored()), wanted.device))
        else:
            self._prepare()
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        if self._held is not None:
            state = state_of(self._stored())
            destination.update({_key(prefix, name): part for name, part in state.items()})

    def _load_from_state_dict(
        self,
        state_dict: Any,
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        state = {
            key.removeprefix(prefix): value
            for key, value in state_dict.items()
            if key.startswith(prefix)
        }
        try:
            parts = description_in(state)["parts"] if DESCRIPTION in state else [*state]
            wanted = [DESCRIPTION, *parts]
            missing = [_key(prefix, name) for name in wanted if name not in state]
            missing_keys += missing
            unexpected_keys += [prefix + name for name in state if name not in wanted]
            if not missing:
                device = state[DESCRIPTION].device if self.codes.is_meta else self.device
                self._load(weights_in(state, device))
        except LabkitError as error:
            error_msgs.append(f"{prefix.removesuffix('.')}: {error}")

    def _load(self, weights: Quantized) -> None:
        if weights.shape != self.shape:
            raise LabkitError(
                f"The saved weights have shape {weights.shape}, but the layer's have "
                f"{tuple(self.shape)}."
            )
        held = self._held
        if isinstance(held, ReorderedWeights) and _same_format(held.restore(), weights):
            with gpu_backend(held.codes, weights.values) as backend:  # in place, for graphs
                held._refresh(backend, weights, codes_too=True)
        else:
            self._hold(weights)

    def __getstate__(self) -> dict[str, Any]:
        """For deepcopy and pickle. `codes` is an empty tensor, which `map_location` can move."""
        held = None if self._held is None else state_of(self._stored())
        return {**vars(self), "_held": held, "_buffers": {"codes": _no_codes(self.device)}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_held": None})
        if state["_held"] is not None:
            self._hold(weights_in(state["_held"], self.device))


def _key(prefix: str, part: str) -> str:
    """The description takes the name of the plain weights, and cannot have their shape.

    So an `nn.Linear` refuses it, where a lenient loader would keep the layer's random weights.
    """
    return prefix.removesuffix(".") if prefix and part == DESCRIPTION else prefix + part


def _no_codes(device: torch.device) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=device)


def _same_format(old: Quantized, new: Quantized) -> bool:
    old_types, new_types = (
        {name: part.dtype.name for name, part in each._own_parts.items()} for each in (old, new)
    )
    return (old.blocks, old.scale, old_types) == (new.blocks, new.scale, new_types)
