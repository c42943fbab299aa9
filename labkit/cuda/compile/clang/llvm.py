"""Edits to clang's LLVM IR and to its PTX, which give them what NVIDIA's compiler would."""

import re
from collections import Counter
from itertools import count

_GRID_CONSTANT = re.compile(r"^.*call void @llvm\.var\.annotation.*?\(ptr[^,]* (%\d+),.*\n", re.M)
_FUNCTION = re.compile(r"^define [^@]*(?P<name>@[\w$]+)\((?P<head>.*)\n(?:.*\n)*?\}$", re.MULTILINE)
_ANNOTATIONS = re.compile(r"^@llvm\.global\.annotations = .*\n", re.MULTILINE)
_CLUSTER = re.compile(r"\{ ptr @([\w$]+), [^{}]*?(@\.args[\w.]*)")
_POINTER = r"ptr (?:\w+(?:\(\d+\))? )*?align (\d+) (?:dereferenceable\(\d+\) )?"
_COPY = re.compile(
    rf"^ +(?:tail )?call void @llvm\.mem(?:cpy|move)\.p0\.p0\.i64\({_POINTER}(.*?), "
    rf"{_POINTER}(.*), i64 (\d+), i1 false\).*?(, !dbg !\d+|$).*",
    re.MULTILINE,
)
_FILL = re.compile(
    rf"^ +(?:tail )?call void @llvm\.memset\.p0\.i64\({_POINTER}(.*), i8 0, i64 (\d+), i1 false\)"
    r".*?(, !dbg !\d+|$).*",
    re.MULTILINE,
)
_SHARED = re.compile(r"^(@[\w$.]+) = internal .*?addrspace\(3\) global", re.MULTILINE)
_KEPT = re.compile(r"^@llvm\.(?:compiler\.)?used = .*\n", re.MULTILINE)
_POINTER_VARIABLE = re.compile(r"^  (%\d+) = alloca ptr, align 8$", re.MULTILINE)
_PIECES = {16: "<4 x i32>", 8: "<2 x i32>", 4: "i32", 2: "i16", 1: "i8"}
_MOST_PIECES = 256


def before_optimising(ir: str) -> str:
    """Keeps two things that the optimiser would drop and NVIDIA's does not.

    One is a store to shared memory whose value it has already passed on. The other is an access
    through a pointer that was never set, which now faults as a null one does.
    """
    kept = [f"ptr addrspacecast (ptr addrspace(3) {name} to ptr)" for name in _SHARED.findall(ir)]
    ir = _POINTER_VARIABLE.sub(r"\g<0>\n  store ptr null, ptr \1", ir)
    table = f'[{len(kept)} x ptr] [{", ".join(kept)}], section "llvm.metadata"'
    return f"{ir}@llvm.used = appending global {table}\n" if kept else ir


def without_unused_functions(ir: str) -> str:
    """clang keeps a `__device__` function that nothing calls, in case another file does."""
    ir = _KEPT.sub("", ir)
    while True:
        # A kernel is named a second time where it is declared to be one.
        mentions = Counter(re.findall(r"@[\w$]+", ir))
        unused = [each[0] for each in _FUNCTION.finditer(ir) if mentions[each["name"]] == 1]
        if not unused:
            return ir
        for definition in unused:
            ir = ir.replace(definition, "")


def with_grid_constants(ir: str) -> str:
    """Tells the back end which parameters are `__grid_constant__`, so that it never copies them."""
    numbers = count(1 + max(map(int, re.findall(r"^!(\d+) =", ir, re.MULTILINE))))
    notes = []
    for function in _FUNCTION.finditer(ir) if "@llvm.var.annotation" in ir else ():
        # Unnamed parameters are numbered from 0, and the back end counts from 1.
        names = set(_GRID_CONSTANT.findall(function[0]))
        structs = re.findall(r"byval\((?:[^()]|\([^()]*\))*\)[^%]*(%\d+)", function["head"])
        positions = [f"i32 {int(name[1:]) + 1}" for name in structs if name in names]
        if positions:
            note = f'!{{ptr {function["name"]}, !"grid_constant", !{{{", ".join(positions)}}}}}'
            number = next(numbers)
            notes.append(f"!{number} = {note}\n!nvvm.annotations = !{{!{number}}}\n")
    # A call with no result has no number, so the others keep theirs.
    return _GRID_CONSTANT.sub("", ir) + "".join(notes)


def take_clusters(ir: str) -> tuple[str, dict[str, list[str]]]:
    """The IR without its `__cluster_dims__`, and their sizes by each kernel's symbol."""
    clusters = {}
    for symbol, arguments in _CLUSTER.findall("".join(_ANNOTATIONS.findall(ir))):
        (values,) = re.findall(rf"^{re.escape(arguments)} = .*", ir, re.MULTILINE)
        clusters[symbol] = re.findall(r"\bi\d+ (\d+)", values)
    return _ANNOTATIONS.sub("", ir), clusters


def with_clusters(ptx: str, clusters: dict[str, list[str]]) -> str:
    for symbol, sizes in clusters.items():
        directives = f"\n.explicitcluster\n.reqnctapercluster {', '.join([*sizes, '1', '1'][:3])}"
        ptx = re.sub(rf"\.entry {re.escape(symbol)}\([^)]*\)", rf"\g<0>{directives}", ptx)
    return ptx


def with_wide_copies(ir: str) -> str:
    """Moves each struct in the widest pieces that its alignment allows.

    The back end would copy a float4 in two halves, and anything from 128 bytes a byte at a time.
    """
    names = (f"%piece{number}" for number in count())

    def expand(call: str, to: str, source: str | None, align: int, size: int, place: str) -> str:
        if size > _MOST_PIECES * align:
            return call
        loads, stores, offset = [], [], 0
        while offset < size:
            width = max(each for each in _PIECES if each <= min(align, size - offset))
            kind, name, ending = _PIECES[width], next(names), f"align {width}{place}"
            if source is not None:
                loads.append(f"  {name}.from = getelementptr i8, ptr {source}, i64 {offset}{place}")
                loads.append(f"  {name} = load {kind}, ptr {name}.from, {ending}")
            value = "zeroinitializer" if source is None else name
            stores.append(f"  {name}.to = getelementptr i8, ptr {to}, i64 {offset}{place}")
            stores.append(f"  store {kind} {value}, ptr {name}.to, {ending}")
            offset += width
        return "\n".join([*loads, *stores])

    def copy(call: re.Match[str]) -> str:
        to_align, to, source_align, source, size, place = call.groups()
        return expand(call[0], to, source, min(int(to_align), int(source_align)), int(size), place)

    def fill(call: re.Match[str]) -> str:
        align, to, size, place = call.groups()
        return expand(call[0], to, None, int(align), int(size), place)

    return _FILL.sub(fill, _COPY.sub(copy, ir))
