"""`%%cuda`, the cell magic that makes a `Kernel` of each `__global__` function in a cell."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from labkit.cell_history import HISTORY
from labkit.cuda import Kernel
from labkit.cuda.compile.build import list_kernels
from labkit.cuda.kernel import default_sm
from labkit.errors import CompileError, CompileWarning, LabkitError, UnavailableError
from labkit.short_errors import current_shell, shorten
from labkit.sim import HOPPER_SM, SIMULATED_SM

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_KERNEL_HEAD = re.compile(r"\b__global__\b([^{;]*)")
_FUNCTION_NAME = re.compile(r"\b([A-Za-z_]\w*)\s*\(")
# Such as __launch_bounds__(256), which may come before the name.
_ATTRIBUTE = re.compile(r"\b__\w+__\s*\((?:[^()]|\([^()]*\))*\)")
_NO_KERNEL = (
    "A %%cuda cell must define a kernel, as in `__global__ void fill(int* x) { ... }`, "
    "but this one has none."
)

T = TypeVar("T")


class CellError(LabkitError):
    """A mistake in a `%%cuda` cell. Jupyter shows it without Python's traceback."""

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


def kernels_in_cell(options: str, body: str) -> dict[str, Kernel]:
    """The kernels of the cell `%%cuda options`, by name, not yet compiled.

    >>> kernels_in_cell("-DTILE=32", "__global__ void fill(int* x) { *x = TILE; }")
    {'fill': <Kernel fill from kernel.cu>}
    """
    cell = _whole_cell(options, body)
    names = _names_at_sight(cell.source.text)
    if not names:
        raise CellError(_NO_KERNEL)
    return {name: cell.named(name) for name in names}


def kernel_in(cell: str, name: str) -> Kernel:
    """One kernel of a cell's whole text, from `%%cuda` on."""
    first_line, _, body = cell.partition("\n")
    return _whole_cell(first_line.removeprefix("%%cuda"), body).named(name)


def cell_of(kernel: Kernel) -> str:
    """The text of the cell that `kernels_in_cell` made it from, but for the options."""
    return kernel.source.text.removeprefix("// ")


def in_cell_terms(error: object) -> str:
    """A message of the compiler or the simulator, with places in the cell called by line."""
    message = re.sub(r"kernel\.(?:cu|ptx) did not compile", "The cell did not compile", str(error))
    message = message.replace('compilation of "kernel.cu"', "cell")
    return re.sub(r"\bkernel\.(?:cu|ptx)(?:\((\d+)\)|:(\d+))", r"line \1\2", message).rstrip()


def cuda(options: str, body: str) -> None:
    """Compile the cell as CUDA. Each `__global__` function becomes a `Kernel` of the same name.

    The first line takes nvcc's options, so `%%cuda -DTILE=32` defines a macro. The cell can include
    labkit's headers, such as "common/packed.cuh", "common/swizzle.cuh" and "common/mma.cuh".
    """
    cell, shell = _whole_cell(options, body), current_shell()
    at_sight = _names_at_sight(cell.source.text)
    # Before compiling, so that a cell with an error never leaves its older kernel in use.
    shell.push({name: cell.named(name) for name in at_sight})
    if not at_sight and not cell.source.is_ptx and "#" not in body:
        raise CellError(_NO_KERNEL)
    try:
        shell.push(_compile_cell(cell))
    except LabkitError as error:
        raise CellError(in_cell_terms(error)) from None


def _compile_cell(cell: Kernel) -> dict[str, Kernel]:
    found = _on_any_architecture(lambda sm: list_kernels(cell.source, sm))
    if not found:
        raise CellError(_NO_KERNEL)
    kernels, doubts = {}, dict[str, None]()
    for each in found:
        variable = re.split(r"[<(#]", each.name)[0].split("::")[-1]
        kernels[variable] = cell.named(variable)
        if each.name == variable and not each.needs_arguments:
            doubts |= dict.fromkeys(_compile(kernels[variable]))
            print(f"Compiled {variable}.")
        else:
            name = f"{each.name}<...>" if each.needs_arguments else each.name
            print(f'Use {variable}.named("{name}") for {each.declaration}.')
    for doubt in doubts:
        print(in_cell_terms(doubt))
    return kernels


def register_magic() -> None:
    """Add `%%cuda` to the running notebook, if there is one, and follow its cells."""
    shell = current_shell()
    if shell is not None:
        from IPython.core.magic import no_var_expand

        # Otherwise IPython would paste Python's variables into a macro's braces.
        shell.register_magic_function(no_var_expand(cuda), "cell")
        HISTORY.follow(shell)
        shorten()
        shell.events.register("post_run_cell", _advise)


def _advise(result: Any) -> None:
    """After CUDA that was run as Python, whose own message is no help."""
    error = result and (result.error_before_exec or result.error_in_exec)
    if not error:
        return
    cell, is_syntax = result.info.raw_cell, isinstance(error, SyntaxError)
    if is_syntax and "__global__" in cell and not cell.lstrip().startswith("%%cuda"):
        print("This looks like CUDA. Make `%%cuda` the very first line of its cell.")
    elif (is_syntax and "<<<" in cell) or str(error).startswith("'Kernel' object is not"):
        print("Run a kernel with `name.simulate(grid, block, args)`, or on a GPU with `.launch`.")
    elif isinstance(error, UnavailableError) and ".launch(" in cell:
        print("`.simulate` takes the same arguments as `.launch`, and needs no GPU.")


def _compile(kernel: Kernel) -> tuple[str, ...]:
    """Its warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CompileWarning)
        return _on_any_architecture(kernel.warnings)


def _on_any_architecture(compile_for: Callable[[int], T]) -> T:
    """Hopper's instructions are no mistake, nor are those of the card at hand."""
    *earlier, last = dict.fromkeys((SIMULATED_SM, HOPPER_SM, max(default_sm(), HOPPER_SM)))
    for sm in earlier:
        with suppress(CompileError):
            return compile_for(sm)
    return compile_for(last)


def _whole_cell(options: str, body: str) -> Kernel:
    """The cell's source and options, with no kernel chosen yet."""
    body = re.sub(r"\r\n?", "\n", body)
    if "\0" in options + body:
        line = f"{options}\n{body}".partition("\0")[0].count("\n") + 1
        raise CellError(
            f"Line {line} holds an invisible NUL character, where the compiler would stop reading. "
            "Type that line again. If the code came from a UTF-16 file, save it as UTF-8 first."
        )
    try:
        # The magic keeps its line, so that errors and traces count lines as the editor does.
        return Kernel(f"// %%cuda\n{body}", "", options=options)
    except LabkitError as error:
        raise CellError(
            "%%cuda takes only macros and other options of nvcc, as in `%%cuda -DTILE=32`. "
            f"{error} Start the code on the next line; each kernel keeps its own name."
        ) from None


def _names_at_sight(text: str) -> list[str]:
    """Without a compiler, and so without the kernels that macros or headers define."""
    code = _COMMENT_OR_STRING.sub(" ", text)
    heads = (_ATTRIBUTE.sub(" ", head) for head in _KERNEL_HEAD.findall(code))
    return [found[1] for head in heads if (found := _FUNCTION_NAME.search(head))]
