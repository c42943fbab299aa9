"""The reordered copy that `lk.gemm` keeps with a `Quantized`, and when it must be made again."""

from functools import partial
from typing import NamedTuple

from labkit.cuda import Backend
from labkit.ops.gemm.weights.reordered import ReorderedWeights, is_capturing
from labkit.packed import Quantized
from labkit.packed.watch import Watch, is_in_other_hands


class _Kept(NamedTuple):
    weights: ReorderedWeights
    codes: Watch
    scales: Watch


def kept_copy(backend: Backend, weights: Quantized) -> ReorderedWeights:
    """The weights as they are now, reordered. The copy lasts as long as they do."""
    kept = weights._derived.get("reordered")
    if kept is not None and kept.codes.is_fresh and kept.scales.is_fresh:
        return kept.weights
    if weights.device == "cpu":  # on the simulator; NumPy's arrays are not watched
        return ReorderedWeights._made_on(backend, weights)

    if kept is not None:
        kept.weights._refresh(backend, weights, codes_too=not kept.codes.is_fresh)
    else:
        others = (part for name, part in weights._own_parts.items() if name != "values")
        kept = _Kept(
            ReorderedWeights._made_on(backend, weights), Watch([weights.values]), Watch(others)
        )
    if is_capturing(backend):  # nothing has run yet, and the graph will do it all in each replay
        return kept.weights

    kept = weights._derived.setdefault("reordered", kept)
    shared = {
        name: is_in_other_hands(partial(vars(weights).get, name)) for name in [*weights._own_parts]
    }
    kept.codes.is_fresh = not shared.pop("values")
    kept.scales.is_fresh = not any(shared.values())
    return kept.weights
