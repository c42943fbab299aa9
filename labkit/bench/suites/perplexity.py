"""What each format costs a real language model: its size, and its perplexity."""

import copy
import math
from collections.abc import Iterator
from importlib.util import find_spec
from pydoc_data.topics import topics
from typing import Any

from labkit.bench.checks import require_right
from labkit.bench.results import Measurement
from labkit.bench.suite import Suite
from labkit.ops.weights.recipes import Recipe

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOWS, WINDOW_TOKENS = 4, 512
SIZE, PERPLEXITY, IN_PLAIN_TORCH = "size", "perplexity", "perplexity in plain torch"
ORIGINAL = "bfloat16"

# A recipe, or the name of a GGUF type.
FORMATS: tuple[Recipe | str, ...] = (
    Recipe("int8", "row"),
    Recipe("e4m3", "row"),
    Recipe("e2m3", "mx"),
    "Q4_0",
    Recipe("e2m1", "nvfp4"),
    Recipe("e2m1", "mx"),
    Recipe("e2m1", "mx", scale_rounding="up"),
    Recipe("uint4", "block", zero_point=True),
    Recipe("int4", "block"),
    Recipe("int4", "row"),
    Recipe("uint3", "block", zero_point=True),
    Recipe("ternary"),
)
_AGREEMENT = 1e-4


def measure() -> Iterator[Measurement]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from labkit.nn import quantize_model

    tokens = AutoTokenizer.from_pretrained(MODEL)(text(), return_tensors="pt").input_ids
    windows = tokens[0, : WINDOWS * WINDOW_TOKENS].reshape(WINDOWS, WINDOW_TOKENS)
    original = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    nbytes = sum(parameter.nbytes for parameter in original.parameters())
    yield Measurement(SIZE, ORIGINAL, "peer", nbytes / 1e6, "MB")
    plain = copy.deepcopy(original).float()
    yield Measurement(PERPLEXITY, ORIGINAL, "peer", perplexity(plain, windows), "perplexity")

    for format in FORMATS:
        model, name = copy.deepcopy(original), str(format)
        report = quantize_model(model, **{"format": format} if format == name else vars(format))
        for layer in report.converted:
            plain.get_submodule(layer).weight.data = model.get_submodule(layer).weight.dequantize()
        ours, theirs = perplexity(model.float(), windows), perplexity(plain, windows)
        require_right(math.isclose(math.log(ours), math.log(theirs), rel_tol=_AGREEMENT), name)
        yield Measurement(SIZE, name, "ours", report.bytes_after / 1e6, "MB")
        yield Measurement(PERPLEXITY, name, "ours", ours, "perplexity")
        yield Measurement(IN_PLAIN_TORCH, name, "peer", theirs, "perplexity")


def text() -> str:
    """What `help("EXECUTION")` and `help("OBJECTS")` print, with each paragraph on one line."""
    paragraphs = (topics["execmodel"] + "\n\n" + topics["objects"]).split("\n\n")
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)


def perplexity(model: Any, windows: Any) -> float:
    """e to the mean surprise of each token, given those before it in its window."""
    import torch

    with torch.inference_mode():
        return math.exp(model(windows, labels=windows, use_cache=False).loss.item())


def _problem() -> str | None:
    if all(find_spec(name) for name in ("torch", "transformers")):
        return None
    return "It needs torch and transformers: add them with `pip install torch transformers`."


SUITE = Suite(
    name="perplexity",
    title="A quantised language model",
    method=(
        f"`quantize_model` converts the 210 linear layers of {MODEL}, which this suite downloads. "
        "It rounds to nearest, with no calibration. The size is that of the whole model, whose "
        "embedding, which is also its head, stays bfloat16 and takes 57 MB. The text is the "
        "language reference that comes with Python: its topics `execmodel` and `objects` in "
        "`pydoc_data`, with each paragraph on one line. The first "
        f"{WINDOWS * WINDOW_TOKENS:,} tokens are cut into {WINDOWS} windows, and run on the CPU "
        "in float32. Each result is checked against plain torch on the dequantised weights. The "
        "text is short, and differs between versions of Python, so compare figures only within "
        "one run, and make little of a few percent."
    ),
    measure=measure,
    problem=_problem,
)
