import numpy as np

import labkit as lk
from labkit.packed.watch import Watch, is_in_other_hands


def fresh_watch(part):
    watch = Watch([part])
    watch.is_fresh = True
    return watch


def test_assigning_through_any_view_ends_a_watchs_trust():
    tensor = lk.pack(np.zeros((2, 4), int), "int4")
    watch = fresh_watch(tensor)
    tensor.T.unpack()
    assert watch.is_fresh
    tensor.T[1].recast("uint4")[0] = 9
    assert not watch.is_fresh


def test_handing_out_the_scales_ends_it_but_using_them_does_not():
    weights = lk.quantize(np.ones((2, 4)), "int4", "row")
    watch = fresh_watch(weights.scales)
    assert weights.dequantize().nbytes > weights.to("cpu").nbytes
    assert watch.is_fresh
    weights.scales[0] = 2
    assert not watch.is_fresh


def test_an_array_is_in_other_hands_while_it_or_a_view_is_held():
    for holder in ([np.ones(4)], [np.ones(4).reshape(2, 2)]):
        for take in (lambda array: array, lambda array: array[1:]):
            held = take(holder[0])
            assert is_in_other_hands(lambda holder=holder: holder[0])
            del held
            assert not is_in_other_hands(lambda holder=holder: holder[0])
