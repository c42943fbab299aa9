import pytest

import labkit as lk


@pytest.mark.parametrize(
    "text",
    [
        "__shared__ float tile[32][33];",
        "  __shared__ float tile [ 32 ] [32+1]  // padded (rows, columns): one more",
        "constexpr int T = 32;\n__shared__ __align__(16) float tile[T][T + 1];\nreturn tile[0][0];",
        "#define T 32\r\n__shared__ volatile unsigned int tile[T][T + 1];\r\n",
    ],
)
def test_a_shared_array_is_a_row_major_layout(text):
    tile = lk.parse_layout(text)
    assert (str(tile), tile.element_bits, tile.pasted.memory) == ("(32,33):(33,1)", 32, "smem")


def test_an_extent_may_be_given_and_the_type_unknown():
    tile = lk.parse_layout("__shared__ T stages[2][N][N];", N=8)
    assert (str(tile), tile.element_bits) == ("(2,8,8):(64,8,1)", None)
    assert not tile.pasted.runtime_strides


@pytest.mark.parametrize(
    ("element", "bits"),
    [
        *[("__nv_bfloat162", 32), ("nv_bfloat16", 16), ("__half2", 32), ("float3", 96)],
        *[("int3", 96), ("uchar4", 32), ("short2", 32), ("double4", 256), ("int1", 32)],
        *[("__nv_fp8x4_e4m3", 32), ("__nv_fp8_e5m2", 8), ("__nv_fp4x2_e2m1", 8), ("float*", 64)],
        *[("unsigned long long", 64), ("cutlass::int4b_t", 8), ("uint24", None), ("f3", None)],
    ],
)
def test_element_widths(element, bits):
    assert lk.parse_layout(f"__shared__ {element} a[4][4];").element_bits == bits


@pytest.mark.parametrize(
    "before",
    [
        "constexpr int PAD = true ? 1 : 0; using T = float;",
        "typedef float T; enum { A = 4, PAD = A >> 2 };",
        "using T = float; constexpr int PAD = 0x10 / (4 * sizeof(T));",
        "using T = float; constexpr int PAD = 96 % 64 == 0\n    ? 0\n    : (int)1u;",
        "using T = float; const int PAD = 1; void f() { const int PAD = 4; }",
        "using T = float; template <int N, int PAD = 1>\n__global__ void f() {",
        "using T = float; namespace a { constexpr int PAD = std::min(1, 2); }",
        'using T = float; const int PAD = 1; asm("x" : "=r"(a) : "r"(b)); int c = (d) ? (1) : (2);',
    ],
)
def test_constants_and_types_are_those_in_force(before):
    tile = lk.parse_layout(f"{before}\n__shared__ T tile[32][32 + PAD];")
    assert (tile.shape, tile.element_bits) == ((32, 33), 32)


def test_a_member_is_taken_from_its_own_struct():
    structs = "struct A { static const int N = 8; }; struct B { static const int N = 4; };"
    assert lk.parse_layout(f"{structs} __shared__ int a[A::N][B::N];").shape == (8, 4)


def test_a_struct_in_dynamic_shared_memory_gives_its_array():
    text = "struct Tiles { half a[128][40]; };\nextern __shared__ char raw[];\nfloat sums[4][4];"
    assert lk.parse_layout(text).shape == (128, 40)


def test_a_layout_wins_over_the_array_beside_it():
    assert (
        str(lk.parse_layout("__shared__ half s[512];\nLayout<Shape<_8,_64>>{}")) == "(8,64):(1,8)"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__shared__ float a[4][4], b[8][8];", "holds 2 layouts"),
        ("__shared__ float a[4][4];\n__shared__ half b[8][8];", "holds 2 layouts"),
        ("__shared__ float a[4][4];\nLayout<Shape<_8,_64>>{}", "holds 2 layouts"),
        ("__shared__ float a[1.5][4];", "no integer expression"),
        ("__shared__ float a[8 + -7 % 2][4];", "no integer expression"),
        ("extern __shared__ half smem[];", "has no size"),
        ("__shared__ Tile a;\nint counts[4][4];", "declares no array"),
        ("void f() { const int K = 8; }\n__shared__ float a[4][K];", "value of K"),
        ("const int K = 8;\ntemplate <int K> void f() { __shared__ float a[4][K]; }", "value of K"),
        ("template <int K = 8> void f() { __shared__ int a[4][K]; }\nf<16><<<1, 1>>>();", "of K"),
        ("__shared__ float a[0][4];", "at least 1"),
        ("__shared__ thrust::complex<double> a[4][4];", "Pass element_bits"),
        ("struct __align__(16) V { float x, y, z; };\n__shared__ V a[4][4];", "Pass element_bits"),
        ("typedef struct { double x, y; } V;\n__shared__ V a[4][4];", "Pass element_bits"),
    ],
)
def test_what_cannot_be_read_whole_is_refused(text, message):
    with pytest.raises(lk.LabkitError, match=message):
        lk.parse_layout(text)


def test_a_template_parameter_is_no_struct():
    text = "template <class T> __global__ void k() { __shared__ T a[4][8]; }"
    assert str(lk.parse_layout(text)) == "(4,8):(8,1)"
