"""`%%cuda`, the cell magic that makes a `Kernel` of each `__global__` function in a cell."""

import re
import shlex
import sys

from labkit.cell_history import HISTORY
from labkit.cuda import Kernel, nvrtc_available
from labkit.cuda.compile.compiler import NVRTC_FIX
from labkit.errors import CompileError, LabkitError
from labkit.sim import SIMULATED_SM

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_KERNEL_HEAD = re.compile(r"\b__global__\b([^{;]*)")
_FUNCTION_NAME = re.compile(r"\b([A-Za-z_]\w*)\s*\(")
# Such as __launch_bounds__(256), which may come before the name.
_ATTRIBUTE = re.compile(r"\b__\w+__\s*\((?:[^()]|\([^()]*\))*\)")
_DEFINE = re.compile(r"-D([A-Za-z_]\w*)(?:=(.*))?")


class CellError(LabkitError):
    """A mistake in a `%%cuda` cell. Jupyter shows it without Python's traceback."""

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


def kernels_in_cell(options: str, body: str) -> dict[str, Kernel]:
    """The kernels of the cell `%%cuda options`, by name, not yet compiled.

    >>> kernels_in_cell("-DTILE=32", "__global__ void fill(int* x) { *x = TILE; }")
    {'fill': <Kernel fill from kernel.cu>}
    """
    defines = _read_defines(options)
    body = re.sub(r"\r\n?", "\n", body)
    if "\0" in options + body:
        line = f"{options}\n{body}".partition("\0")[0].count("\n") + 1
        raise CellError(
            f"Line {line} holds an invisible NUL character, where the compiler would stop reading. "
            "Type that line again. If the code came from a UTF-16 file, save it as UTF-8 first."
        )
    code = _COMMENT_OR_STRING.sub(" ", body)
    heads = (_ATTRIBUTE.sub(" ", head) for head in _KERNEL_HEAD.findall(code))
    names = [found[1] for head in heads if (found := _FUNCTION_NAME.search(head))]
    if not names:
        raise CellError(
            "A %%cuda cell must define a kernel, as in `__global__ void fill(int* x) { ... }`, "
            "but this one has none."
        )
    # The magic keeps its line, so that errors and traces count lines as the editor does.
    source = f"// %%cuda\n{body}"
    return {name: Kernel(source, name, defines=defines) for name in names}


def cell_of(kernel: Kernel) -> str:
    """The text of the cell that `kernels_in_cell` made it from, but for the options."""
    return kernel.source.text.removeprefix("// ")


def in_cell_terms(error: object) -> str:
    """A message of the compiler or the simulator, with places in the cell called by line."""
    message = str(error).replace("kernel.cu did not compile", "The cell did not compile")
    message = message.replace('compilation of "kernel.cu"', "cell")
    return re.sub(r"\bkernel\.cu(?:\((\d+)\)|:(\d+))", r"line \1\2", message).rstrip()


def cuda(options: str, body: str) -> None:
    """Compile the cell as CUDA. Each `__global__` function becomes a `Kernel` of the same name.

    `%%cuda -DTILE=32` defines a macro. The cell can include labkit's headers, such as
    "common/packed.cuh", "common/swizzle.cuh" and "common/mma.cuh".
    """
    kernels = kernels_in_cell(options, body)
    # Before compiling, so that a cell with an error never leaves its older kernel in use.
    sys.modules["IPython"].get_ipython().push(kernels)
    if not nvrtc_available():
        print(f"Not compiled: NVRTC, the kernel compiler, is missing. {NVRTC_FIX}")
        return
    for name, kernel in kernels.items():
        try:
            _compile(kernel)
        except LabkitError as error:
            raise CellError(in_cell_terms(error)) from None
        print(f"Compiled {name}.")


def register_magic() -> None:
    """Add `%%cuda` to the running notebook, if there is one, and follow its cells."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        from IPython.core.magic import no_var_expand

        # Otherwise IPython would paste Python's variables into a macro's braces.
        shell.register_magic_function(no_var_expand(cuda), "cell")
        HISTORY.follow(shell)


def _compile(kernel: Kernel) -> None:
    try:
        kernel.ptx(SIMULATED_SM)
    except CompileError:
        kernel.ptx()  # Hopper's instructions are no mistake, though the simulator lacks them


def _read_defines(options: str) -> dict[str, str]:
    try:
        words = shlex.split(re.sub(r"(?<!\S)-D\s+", "-D", options))
    except ValueError:
        raise CellError(f"The line `%%cuda {options}` has a quote that is not closed.") from None
    defines = {}
    for word in words:
        define = _DEFINE.fullmatch(word)
        if define is None:
            raise CellError(
                f"%%cuda takes only macros, as in `%%cuda -DTILE=32`, but was given {word!r}. "
                "Start the code on the next line; each kernel keeps its own name."
            )
        defines[define[1]] = "1" if define[2] is None else define[2]
    return defines
