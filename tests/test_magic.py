"""`%%cuda`: how a cell is read, and what a real notebook shows."""

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import labkit as lk
from labkit import exercises
from labkit.magic import kernels_in_cell

FILL = "__global__ void fill(int* x) { x[threadIdx.x] = VALUE; }"


def run_notebook(*cells):
    """Each cell's outputs, as text."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=120, allow_errors=True).execute()

    def text(output):
        if output.output_type == "error":
            return "\n".join(["ERROR", *output.traceback])
        return output.text if output.output_type == "stream" else output.data["text/plain"]

    return ["".join(map(text, cell.outputs)) for cell in notebook.cells]


@pytest.mark.parametrize(
    "body",
    [
        'extern "C" __global__ void\r\nfill (int* x) {}',
        "__global__ void __launch_bounds__(2 * (64 + 64), 1) fill(int* x) {}",
        "__global__ __launch_bounds__(256) void fill(int (*x)[4]) {}",
        "// __global__ void old() {}\n/* __global__ void older() {} */ __global__ void fill() {}",
        '__device__ void say() { printf("// __global__ void no()"); } __global__ void fill() {}',
        "// An old line ending.\r__global__ void fill() {}",
        "__global__ void fill();\n__global__ void fill() {}",
    ],
)
def test_the_kernel_is_found_however_it_is_declared(body):
    assert list(kernels_in_cell("", body)) == ["fill"]


def test_a_name_may_start_with_underscores():
    assert list(kernels_in_cell("", "__global__ void __fill(int* x) {}")) == ["__fill"]


@pytest.mark.parametrize("options", ["-DA=2 -DB", " -D A=2\t-D B ", "-DA='2' -DB=1\r"])
def test_macros_are_read_as_a_compiler_reads_them(options):
    assert kernels_in_cell(options, FILL)["fill"].source.defines == (("A", "2"), ("B", "1"))


@pytest.mark.parametrize(
    ("options", "body", "message"),
    [
        ("fill", FILL, "only macros.*'fill'"),
        ("-DA='2", FILL, "quote that is not closed"),
        ("", "__device__ int one() { return 1; }", "has none"),
        ("", f"// one\n{FILL}\0", "Line 3 holds an invisible NUL"),
    ],
)
def test_a_bad_cell_is_refused(options, body, message):
    with pytest.raises(lk.LabkitError, match=message):
        kernels_in_cell(options, body)


@pytest.mark.nvrtc
def test_a_notebook_compiles_runs_and_points_at_the_line():
    _, compiled, result, broken, stale, template, hopper, braces = run_notebook(
        "import numpy as np\nimport labkit",
        f"%%cuda -DVALUE=7\n{FILL}\n__global__ void other() {{}}",
        "x = np.zeros(2, np.int32)\nfill.simulate(1, 2, (x,)).trace[0].line, x.tolist()",
        "%%cuda\n__global__ void fill(int* x) {\n\n  *x = missing;\n}",
        "fill.simulate(1, 2, (x,))",
        "%%cuda\ntemplate <int N> __global__ void sized() {}",
        '%%cuda\n__global__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }',
        "%%cuda -DVALUE=int{x}\n__global__ void plain(int x, int* y) { *y = VALUE; }",
    )
    assert compiled == "Compiled fill.\nCompiled other.\n"
    assert result == "(2, [7, 7])"
    assert broken.startswith(
        'ERROR\nThe cell did not compile:\nline 4: error: identifier "missing"'
    )
    assert ".py" not in broken and "kernel.cu" not in broken
    assert stale.startswith("ERROR")
    assert template.startswith('Use sized.named("sized<...>")')
    assert hopper == "Compiled fence.\n"
    assert braces == "Compiled plain.\n"  # Python's x was not pasted into the macro


def test_without_nvrtc_a_cell_compiles_and_is_checked():
    _, cell, check = run_notebook(
        "import sys\nsys.modules['cuda.bindings'] = None\nfrom labkit import exercises",
        exercises.task("read_bits").solution,
        "exercises.check('read_bits')",
    )
    assert cell == "Compiled read_bits.\n"
    assert "read_bits is right" in check


@pytest.mark.nvrtc
@pytest.mark.parametrize("bms", [(0, 4, 3), (1, 1, 2), (3, 3, 3), (5, 0, 5), (2, 1, -3)])
def test_the_swizzle_header_agrees_with_the_python_swizzle(bms):
    kernel = lk.Kernel(
        """#include "common/swizzle.cuh"
        __global__ void apply(int* x) { x[threadIdx.x] = swizzle<B, M, S>(threadIdx.x); }""",
        "apply",
        defines=dict(zip("BMS", bms, strict=True)),
    )
    offsets = np.zeros(1024, np.int32)
    kernel.simulate(1, 1024, (offsets,))
    assert offsets.tolist() == list(map(lk.Swizzle(*bms), range(1024)))
