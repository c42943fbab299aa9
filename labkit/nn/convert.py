"""Quantising the linear layers of a whole model."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import torch

from labkit.errors import LabkitError
from labkit.nn.linear import QuantizedLinear
from labkit.nn.weight import QuantizedWeight
from labkit.progress import track

_NAMES_SHOWN = 3


@dataclass(frozen=True)
class ModelReport:
    """What `quantize_model` did. The bytes are those of all the model's weights, where they are."""

    converted: tuple[str, ...]
    left: dict[str, str]  # for each linear layer that was not converted, the reason
    bytes_before: int
    bytes_after: int

    def __str__(self) -> str:
        count = len(self.converted)
        sizes = f"{self.bytes_after:,} bytes, and took {self.bytes_before:,}"
        head = (
            f"Quantised {count} of {count + len(self.left)} linear layers. The model takes {sizes}."
        )
        return "\n".join([head, *_reasons(self.left)])

    __repr__ = __str__


def quantize_model(
    model: torch.nn.Module, format: Any, *args: Any, skip: str | Iterable[str] = (), **options: Any
) -> ModelReport:
    """Replace each `nn.Linear` in `model` by a `QuantizedLinear`, on the same device.

    `format` and the other arguments are those of `lk.quantize`. `skip` names layers to leave, or
    modules that hold them, by any whole parts of their dotted names; `*` stands for any text.
    If a layer is refused, the model is left as it was.

    >>> model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.Linear(256, 10))
    >>> quantize_model(model, "int4", "block", skip="1")
    Quantised 1 of 2 linear layers. The model takes 46,120 bytes, and took 273,448.
    Left 1: it was named in skip.
    """
    if not isinstance(model, torch.nn.Module) or isinstance(model, torch.nn.Linear):
        raise LabkitError(
            f"quantize_model replaces the layers within a torch module, but got a "
            f"{type(model).__name__}. For one layer, call QuantizedLinear.from_linear."
        )
    modules = dict(model.named_modules(remove_duplicate=False))
    linears = {name: each for name, each in modules.items() if isinstance(each, torch.nn.Linear)}
    left = _layers_to_leave(model, linears, [skip] if isinstance(skip, str) else list(skip or ()))
    chosen = {name: linear for name, linear in linears.items() if name not in left}
    if not chosen:
        raise LabkitError(" ".join(["The model has no nn.Linear to quantise.", *_reasons(left)]))

    bytes_before = _nbytes(model)
    layers: dict[int, QuantizedLinear] = {}  # by the id of the layer that each replaces
    weights: dict[int, QuantizedWeight] = {}  # by the id of the parameter
    for name, linear in track(list(chosen.items()), "quantising"):
        if id(linear.weight) in weights:
            layer = QuantizedLinear(weights[id(linear.weight)], linear.bias).train(linear.training)
        else:
            try:
                layer = QuantizedLinear.from_linear(linear, format, *args, **options)
            except LabkitError as error:
                raise LabkitError(
                    f"Layer {name} cannot be quantised, so no layer was. {error}"
                ) from error
        layers.setdefault(id(linear), layer)
        weights[id(linear.weight)] = layer.weight
    for name, linear in chosen.items():
        parent, _, attribute = name.rpartition(".")
        setattr(modules[parent], attribute, layers[id(linear)])
    return ModelReport(tuple(chosen), left, bytes_before, _nbytes(model))


def _layers_to_leave(model: Any, linears: dict[str, Any], skip: list[str]) -> dict[str, str]:
    left = {name: reason for name, linear in linears.items() if (reason := _objection(linear))}
    for pattern in skip:
        named = [name for name in linears if fnmatchcase(f".{name}.", f"*.{pattern}.*")]
        if linears and not named:
            raise LabkitError(
                f"skip has {pattern!r:.80}, but no linear layer has that in its name. They have "
                f"names such as {next(iter(linears))!r} and {next(reversed(linears))!r}."
            )
        left |= dict.fromkeys(named, "it was named in skip")

    # Quantising weights that something else still needs would add a copy, and untie the two.
    replaced = {f"{name}.weight" for name in linears if name not in left}
    kept = {
        id(parameter): name
        for name, parameter in model.named_parameters(remove_duplicate=False)
        if name not in replaced
    }
    for name, linear in linears.items():
        if name not in left and id(linear.weight) in kept:
            left[name] = f"its weights are also {kept[id(linear.weight)]}"
    return left


def _objection(linear: Any) -> str | None:
    if type(linear) is not torch.nn.Linear:
        return f"it is a {type(linear).__name__}, which may do more than multiply"
    hooks = linear._forward_hooks, linear._forward_pre_hooks, linear._backward_hooks
    if any(hooks) or "forward" in vars(linear):
        return "it has hooks, which would be lost"
    if type(linear.weight) is not torch.nn.Parameter:
        return f"its weights are a {type(linear.weight).__name__}, not a plain parameter"
    return None if linear.weight.numel() else "it has no weights"


def _reasons(left: dict[str, str]) -> list[str]:
    lines = []
    for reason, count in Counter(left.values()).items():
        names = [name for name in left if left[name] == reason][:_NAMES_SHOWN]
        more = f" and {count - len(names)} more" if count > len(names) else ""
        lines.append(f"Left {', '.join(names)}{more}: {reason}.")
    return lines


def _nbytes(model: Any) -> int:
    quantized = (each for each in model.modules() if isinstance(each, QuantizedWeight))
    return sum(each.nbytes for each in (*model.parameters(), *quantized))
