import pytest

import labkit as lk

ARRAY = "\n__shared__ float tile[T][T];"
GUARDED = "#ifdef WIDE\n#define T 64\n#else\n#define T 32\n#endif" + ARRAY


@pytest.mark.parametrize(
    "before",
    [
        "#define T 32 // 16",
        "#define T /* 16 */ 32",
        "#  define T 32",
        "constexpr int T{040};",
        "constexpr auto T = 1ull << 5;",
        "#define T 32\n#ifndef T\n#define T 16\n#endif",
        "#define T 16\n#undef T\n#define T \\\r\n  (1 << 5)",
        "#define N 2\n#if N == 1\n#define T 16\n#elif defined(N) && N > 1\n#define T 32\n#endif",
        "#define T 32\n#if 0\n__shared__ half old[8][8];\n#endif",
        "#define TIMES(a, b) a * b\n#define T TIMES(4, 4 + 16)",
        "#if __CUDA_ARCH__ >= 800\nconst int T = 32;",
        "/** note: was a*b, (16,16):(16,1)\n const int T = 16; **/ const int T = 32; // don't",
        'const int T = 32;\nprintf("error: T = 16; (4,4):(4,1) /*");\nf(error) << std::endl;',
        "a.cu(3): error: too much shared data\n#define T 32 // 16\n// __shared__ int old[4][4];",
        "#define T 32\r#pragma unroll\r",
    ],
)
def test_an_array_is_what_a_compiler_sees(before):
    assert lk.parse_layout(before + ARRAY).shape == (32, 32)


def test_a_name_from_the_build_is_undefined_unless_it_is_given():
    plain = lk.parse_layout(GUARDED)
    assert plain.shape == (32, 32) and "WIDE as undefined" in plain.pasted.notes[0]
    wide = lk.parse_layout(GUARDED, WIDE=1)
    assert wide.shape == (64, 64) and not wide.pasted.notes
    assert lk.parse_layout(GUARDED, T=8).shape == (8, 8)


@pytest.mark.parametrize(
    "include", ['#include "{}"', "#include <{}>", '#define H "{}"\n#include H']
)
def test_no_file_is_read(include, tmp_path):
    header = tmp_path / "sizes.h"
    header.write_text("#define T 32\n")
    with pytest.raises(lk.ParseError, match="value of T"):
        lk.parse_layout(include.format(header) + ARRAY)


@pytest.mark.parametrize(
    ("before", "message"),
    [
        ("#if 0", "once the conditionals are followed"),
        ("#else", "Misplaced #else"),
        ("#ifdef", "incomplete"),
        ("#if HAS(x)\n#endif", "HAS is not defined"),
        ("#ifndef T\n#error set T\n#endif", "#error"),
        ("/* open", "never closed"),
        ("#if 1 << 99999999999\n#endif", "out of range"),
        ("".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40)) + "A40", "300,000"),
        ("#define C(a) a##a\n#define D(a) C(a)\n" + "D(" * 40 + "x" + ")" * 40, "300,000"),
        ("#define F(a) " + "a " * 2000 + "\nF(" + "b " * 2000 + ")", "300,000"),
        ("".join(f"#define A{n} A{n + 1}\n" for n in range(99)) + "A0", "64 deep"),
        ("".join(f"const int a{n + 1} = a{n} | a{n};" for n in range(99)) + "int T = a99;", "of a"),
    ],
    ids=range(12),
)
def test_refusals(before, message, capsys):
    with pytest.raises(lk.LabkitError, match=message):
        lk.parse_layout(before + ARRAY)
    assert capsys.readouterr() == ("", "")
