import pytest

from labkit import LabkitError
from labkit.labs import packed_bits, packed_operands, packing_speed
from labkit.labs.typed_numbers import read_numbers
from labkit.provenance import FRESH


@pytest.mark.parametrize(
    "text",
    [
        "1, -2, 7\n0, 1, 3",
        "1 -2 7; 0 1 3;",
        "\ufeff1\t\N{MINUS SIGN}2\t7\r\n\r\n0\t+1\t03\r\n",
        "1;-2;7\n0;1;3",
        '"1","-2","7"\n"0","1","3"',
        "[[ 1 -2\n   7]\n [ 0  1  3]]",
        "np.array([[1., -2., 7.], [0., 1., 3.]], dtype=np.float32)",
        "tensor([[1, -2, 7],\n [0, 1, 3]], device='cuda:0')",
        "{{0x1, -0x2, 0b111}, {false, True, 3},};",
        "((1, -2, 7), (0, 1, 3))",
        "{{1.0f, -2.f, 7UL}, {0x0u, 1e0F, 3ll}}",
        "[[np.int64(1), np.float32(-2.0), np.uint8(7)], [np.False_, np.True_, np.int8(3)]]",
    ],
)
def test_numbers_as_typed_or_pasted(text):
    assert read_numbers(text) == [[1, -2, 7], [0, 1, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [("1 x", "'x' is not a number"), ("1 2; 3", "equally long"), ("1 " * 20_000, "20,000")],
    ids=["word", "ragged", "long"],
)
def test_unreadable_numbers(text, message):
    with pytest.raises(LabkitError, match=message):
        read_numbers(text)


def test_a_final_f_is_no_suffix_in_hex_or_in_a_word():
    assert read_numbers("0x1f, inf") == [31, float("inf")]


def test_the_bits_follow_the_controls():
    lab = packed_bits.lab()
    assert lab.prediction.words[0].data.hex() == "e187f043"
    lab.controls["dtype"].value = "uint4"
    assert "values[1] is -2" in str(lab.error)
    lab.controls["values"].value = "0 1 2 3 4 5 6 7"
    lab.controls["order"].value = "awq"
    assert lab.prediction.words[0].data.hex() == "20643175"
    lab.controls["values"].value = "<b>"
    assert "&lt;b&gt;" in lab.prediction_view.value
    lab.controls["values"].value = ""
    assert (lab.error, lab.prediction.words) == (None, ())


@pytest.mark.parametrize(
    ("dtype", "values", "clipped"),
    [("e4m3", "1, 500", 448), ("e4m3", "1, -inf", -448), ("e2m1", "1 7", 6), ("int4", "1 9", 7)],
)
def test_a_value_out_of_range_follows_the_chosen_rule(dtype, values, clipped):
    lab = packed_bits.lab(dtype=dtype, values=values)
    assert "values[1] is" in str(lab.error)
    lab.controls["overflow"].value = "clip"
    wanted = packed_bits.predict(packed_bits.Params(f"1, {clipped}", dtype))
    assert lab.prediction.words[0].data == wanted.words[0].data


def test_a_float_type_keeps_the_infinity_and_nan_that_it_has_and_never_wraps():
    lab = packed_bits.lab(dtype="e5m2", values="inf, -57344, nan, 1e-30")
    assert lab.prediction.words[0].data[:2].hex() == "7cfb"
    lab.controls["overflow"].value = "wrap"
    assert "Only integers wrap" in str(lab.error)


def test_the_operand_follows_the_controls():
    lab = packed_operands.lab()
    assert lab.prediction.global_memory.words_read == 1
    lab.controls["major"].value = "MN"
    assert lab.prediction.global_memory.words_read == 32


def test_without_a_gpu_speeds_are_recorded_or_left_out(no_gpu):
    lab = packing_speed.lab(dtype="int4")
    assert lab.prediction.packed_bytes == 2**29
    lab.button.click()
    assert lab.result.recorded.origin.startswith("recorded")
    assert lab.result.recorded.cases == ["pack int4", "unpack int4"]
    lab.controls["log2_elements"].value = 20
    lab.button.click()
    assert lab.result.recorded is None and "need a GPU" in lab.result_view.value


@pytest.mark.gpu
def test_with_a_gpu_speeds_are_measured():
    lab = packing_speed.lab(dtype="int6", log2_elements=12)
    lab.button.click()
    assert lab.error is None
    assert (lab.result.origin, lab.result.cases) == (FRESH, ["pack int6", "unpack int6"])
