"""Quantised layers for torch models. Importing this needs torch."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        "labkit.nn needs torch. Add it with `pip install torch`.", name="torch"
    )

from labkit.nn.convert import ModelReport, quantize_model
from labkit.nn.linear import QuantizedLinear

__all__ = ["ModelReport", "QuantizedLinear", "quantize_model"]
