"""From a source and a name to one kernel's code and signature, by whichever compiler can do it.

NVRTC takes milliseconds, but only for device code. A file with host code or standard headers goes
to nvcc, which has the same optimiser. PTX needs only the assembler. Where there is no NVRTC, clang
makes the PTX, and nothing is assembled.
"""

import re
from contextlib import suppress
from dataclasses import replace

from labkit.cuda.compile.advice import with_advice
from labkit.cuda.compile.assembler import assemble, given_ptx
from labkit.cuda.compile.cache import digest, is_noted, note
from labkit.cuda.compile.clang.build import compile_with_clang
from labkit.cuda.compile.compiler import Compiled, compile_source, nvrtc_available
from labkit.cuda.compile.cpp_types import CppType, parameter_types, read_spelled
from labkit.cuda.compile.messages import read_messages, without_assembler_report
from labkit.cuda.compile.names import (
    Entry,
    KernelName,
    kernel_names,
    listing,
    matching,
    read_entries,
    wrong_name,
)
from labkit.cuda.compile.nvcc.build import compile_file
from labkit.cuda.compile.nvcc.syntax import kernel_templates
from labkit.cuda.compile.signature import Signature, read_signature
from labkit.cuda.compile.source import Source
from labkit.cuda.compile.variables import unset_constants, with_values
from labkit.errors import CompileError, LabkitError, UnavailableError

_LIBRARY_KERNEL = re.compile(r"(?:cub|thrust)::")  # which only clutter a list
_UNSET_CONSTANT = (
    "warning: the __constant__ variable {0} holds zeros, since no host code runs. Give it a value "
    'with variables={{"{0}": array}}.'
)
# A kernel whose symbol spells out the types of another's parameters.
_TYPES_PROBE = """
template <class... labkit_all> __global__ void labkit_types(labkit_all...) {}
template <class... labkit_all> struct labkit_types_of;
template <class... labkit_all> struct labkit_types_of<void(labkit_all...)> {
  static constexpr auto kernel = labkit_types<labkit_all...>;
};
"""


@with_advice()
def compile_kernel(
    source: Source, name: str, sm: int, *, portable: bool = False
) -> tuple[Compiled, Signature]:
    compiled, entry = _find(source, name, sm, portable)
    if source.variables:
        compiled = replace(
            compiled,
            ptx=with_values(compiled.ptx, source.variables),
            cubin=b"",
            log=without_assembler_report(compiled.log),
        )
    if not compiled.cubin and not portable and nvrtc_available():
        compiled = assemble(source, compiled, entry.symbol, sm)
    about_it = [text for text in compiled.warnings if not _is_about_another(text, entry.symbol)]
    zeros = map(_UNSET_CONSTANT.format, unset_constants(compiled.ptx, entry.symbol))
    compiled = replace(compiled, warnings=(*about_it, *zeros))
    signature = read_signature(compiled.ptx, entry.symbol)
    types = _types(source, compiled, entry, len(signature.parameters), sm)
    if len(types) != len(signature.parameters):
        return compiled, signature
    pairs = zip(signature.parameters, types, strict=True)
    typed = tuple(replace(each, cpp_type=known or each.cpp_type) for each, known in pairs)
    return compiled, replace(signature, parameters=typed)


@with_advice()
def list_kernels(source: Source, sm: int) -> list[KernelName]:
    return _kernels(source, _compile(source, sm), sm)


def _is_about_another(warning: str, symbol: str) -> bool:
    named = re.match(r"ptxas .*\bentry (?:function )?'?([\w$]+)", warning)
    return named is not None and named[1] != symbol


def _find(source: Source, name: str, sm: int, portable: bool) -> tuple[Compiled, Entry]:
    def instantiate(full_name: str) -> tuple[Compiled, Entry]:
        compiled = _compile(source, sm, full_name, portable)
        found = [each for each in read_entries(compiled.ptx) if each.symbol == compiled.symbol]
        if not found:
            raise CompileError(f"{full_name} is no __global__ function that the source defines.")
        return compiled, found[0]

    # Only the compiler knows what `scale<half, TILE>` is, and the source may not have made it.
    is_expression = re.fullmatch(r"[\w:\s]+<[^\n\0;]*>\s*", name) and not source.is_ptx
    refusal = None
    if is_expression:
        try:
            return instantiate(name)
        except CompileError as error:
            refusal = error
    compiled = _compile(source, sm, portable=portable)
    matches = matching(read_entries(compiled.ptx), name)
    if len(matches) == 1:
        return compiled, matches[0]

    kernels = _kernels(source, compiled, sm)
    if not matches and not source.is_ptx:
        # It may lack its namespaces, have them though it is extern "C", or have default arguments.
        for full_name in _other_spellings(name, compiled, kernels):
            with suppress(CompileError):
                return instantiate(full_name)
    if refusal is not None and not matches:
        raise CompileError(f"{str(refusal).rstrip()}\n\nIt has these kernels:{listing(kernels)}")
    reason = wrong_name(name, source.filename, kernels, matches)
    raise LabkitError(f"{reason}\n{compiled.left_out_note}" if compiled.left_out else reason)


def _other_spellings(name: str, compiled: Compiled, kernels: list[KernelName]) -> list[str]:
    bare, bracket, arguments = name.partition("<")
    known = [entry.full_name.partition("<")[0] for entry in read_entries(compiled.ptx)]
    known += [kernel.name for kernel in kernels if kernel.needs_arguments]
    longer = {each for each in known if f"::{each}".endswith(f"::{bare.strip()}")}
    if len(longer) == 1 and longer != {bare.strip()} and bracket:
        return [longer.pop() + bracket + arguments]
    if len(longer) == 1 and not bracket:
        return [f"{longer.pop()}<>"]
    return [name] if re.fullmatch(r"[\w:]*::\w+", name) else []


def _compile(source: Source, sm: int, wanted: str = "", portable: bool = False) -> Compiled:
    if source.is_ptx:
        return given_ptx(source, sm, portable)
    if not nvrtc_available():
        return compile_with_clang(source, sm, wanted)
    if source.options:
        return compile_file(source, sm, wanted, portable=portable)
    # NVRTC may read seconds' worth of CUDA's headers before it comes to one that it lacks.
    needs_nvcc = "" if source.is_shipped else digest("needs nvcc", source.fingerprint())
    if needs_nvcc and is_noted(needs_nvcc):
        with suppress(UnavailableError):
            return compile_file(source, sm, wanted, portable=portable)
    try:
        return compile_source(source, sm, wanted, portable=portable)
    except CompileError as error:
        quick = error
    errors = read_messages(str(quick), "error")
    if source.is_shipped or not errors:  # then nvcc would fare no better
        raise quick
    try:
        compiled = compile_file(source, sm, wanted, portable=portable)
    except UnavailableError as missing:
        raise CompileError(
            f"{quick}\nHost code and standard headers need nvcc, but {missing}"
        ) from None
    except CompileError as error:
        # Where both see the same, NVRTC's message is the better: it points into unexpanded lines.
        same = _gist(str(error)) == _gist(str(quick))
        raise (quick if same else error) from None
    note(needs_nvcc)
    return compiled


def _gist(log: str) -> list[object]:
    if "#error" in log:  # which nvcc's preprocessor words in its own way
        return ["#error"]
    return [(error.line, error.reason) for error in read_messages(log, "error")]


def _kernels(source: Source, compiled: Compiled, sm: int) -> list[KernelName]:
    unit = compiled.unit
    may_have_templates = not source.is_ptx and source.mentions("template")
    if unit is None and may_have_templates and nvrtc_available():
        with suppress(CompileError, UnavailableError):
            unit = compile_file(source, sm).unit
    templates = kernel_templates(unit.code.own_text) if unit else {}
    if unit is None and may_have_templates:  # with no nvcc, those that no macro hides
        text = "\n".join([*source.headers().values(), source.text])
        templates = kernel_templates(text.replace("__global__", "__attribute__((global))"))
    entries = read_entries(compiled.ptx)
    own = [entry for entry in entries if not _LIBRARY_KERNEL.match(entry.full_name)]
    return kernel_names(entries, own, templates)


def _types(
    source: Source, compiled: Compiled, entry: Entry, count: int, sm: int
) -> list[CppType | None]:
    """The C++ types of the parameters, as far as they can be learnt."""
    types = [read_spelled(each, entry.full_name) for each in entry.parameters or ()]
    if source.is_ptx or (len(types) == count and None not in types):
        return types
    # The symbol lacks them for extern "C", and leaves the likes of `T::Element` unresolved.
    if compiled.unit is None and nvrtc_available():
        return [*parameter_types(source, compiled, entry.full_name, count, sm)] or types
    request = f"auto labkit_probe = labkit_types_of<decltype({entry.full_name})>::kernel;"
    probe = replace(source, text=f"{source.text}\n\n{_TYPES_PROBE}{request}")
    compile_whole = compile_file if nvrtc_available() else compile_with_clang
    with suppress(CompileError):
        for each in read_entries(compile_whole(probe, sm).ptx):
            if each.full_name.startswith("labkit_types<"):
                return [read_spelled(spelled) for spelled in each.parameters or ()]
    return types
