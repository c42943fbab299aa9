"""PTX text to a `Program`. Calls are written out in place, so the executor needs no stack."""

import math
import re
from collections import ChainMap
from dataclasses import dataclass, replace
from typing import Any

from labkit.sim.problems import UnsupportedError
from labkit.sim.ptx.declarations import (
    Function,
    Module,
    read_module,
    read_number,
    read_variable,
    split_list,
)
from labkit.sim.ptx.program import (
    STORAGE,
    Address,
    Instruction,
    Label,
    Negated,
    Operand,
    Place,
    Program,
    Register,
    Special,
    Variable,
    as_tuple,
)

Scope = ChainMap[str, Any]  # what each name means; `{` opens a new one
Location = tuple[int, ...]  # a file's number, a line and a column

MAX_BLOCK_THREADS = 1024

_STATEMENT = re.compile(
    r"\s*(?:(?P<brace>[{}])|\.loc\s(?P<location>[^\n]*)"
    r"|(?P<label>[\w$]+)\s*:(?!:)(?:\s*\.branchtargets(?P<targets>[^;]*);)?|(?P<text>[^;]*);)"
)
_INSTRUCTION = re.compile(r"(?:@(?P<guard>!?[%\w$]+)\s+)?(?P<opcode>[\w.:]+)(?P<rest>.*)", re.S)
# Kernels wrap each of these in a small function, so its own line says less than its caller's.
_WRAPPED = re.compile(
    r"mbarrier|wgmma|setmaxnreg|.*\.(?:bulk|mbarrier|proxy)|bar\w*\.(?:cluster|arrive)"
)
_ASSEMBLY = re.compile(r"\b(?:asm|__asm__)\b")
_ASYNCHRONOUS = re.compile(r"\b(?:mbarrier|wgmma|async\.bulk)\.")
_CALLERS_SHOWN = 3
_CALL = re.compile(
    r"\s*(?:\((?P<results>[^)]*)\)\s*,)?\s*(?P<name>[%\w$]+)[\s,]*(?:\((.*?)\))?", re.S
)


def parse(ptx: str, symbol: str, source: str = "") -> Program:
    """The kernel called `symbol`. `source` is the CUDA text that its lines are quoted from."""
    module = read_module(ptx)
    kernel = module.functions[symbol]
    parameters = [read_variable(text, "parameter", {}) for text in kernel.parameters]
    reader = _Reader(module, kernel, source)
    reader.read_function(symbol, {parameter.name: parameter for parameter in parameters})
    reader.add("exit", (), ChainMap())
    instructions = tuple(map(reader.resolve, reader.statements))

    bound = re.search(r"\.(?:max|req)ntid([\d\s,]+)", kernel.directives)
    cluster = re.search(r"\.reqnctapercluster([\d\s,]+)", kernel.directives)
    return Program(
        instructions,
        tuple(parameters),
        tuple(variable for variable in reader.variables if variable not in parameters),
        sum(register.dtype.itemsize for register in reader.registers),
        math.prod(map(int, split_list(bound[1]))) if bound else MAX_BLOCK_THREADS,
        (*map(int, split_list(cluster[1])), 1, 1)[:3] if cluster else None,
    )


@dataclass(frozen=True)
class _Statement:
    """An instruction whose operands are still text: a label may be declared after its use."""

    opcode: str
    operands: tuple[str, ...]
    guard: str | None
    scope: Scope
    place: Place
    ptx_line: int


class _Reader:
    def __init__(self, module: Module, kernel: Function, source: str) -> None:
        self.statements: list[_Statement] = []
        self.variables: dict[Variable, None] = {}  # those in use, in order
        self.registers: set[Register] = set()
        self._module = module
        self._lines = source.split("\n")
        self._calling: list[str] = []
        self._ptx_line = 0
        self._callers_of: dict[Location, list[Location]] = {}
        first = re.search(r"\.loc\s+(\d+)", kernel.body)
        self._own_file = int(first[1]) if first else 1
        self._counts_ptx_lines = first is None
        self._is_pipeline = bool(_ASYNCHRONOUS.search(kernel.body))
        self._place = Place(module.files.get(self._own_file, "PTX"), 0)
        self._chain: list[Location] = []  # the present line, and those that it is inlined at

    def read_function(self, name: str, arguments: dict[str, Any]) -> None:
        if name in self._calling:
            raise UnsupportedError.at(self._place, "recursion", "Write it as a loop.")
        self._calling.append(name)
        end = Label()
        scope: Scope = ChainMap({"return": end}, arguments, self._module.variables)
        body, line = self._module.functions[name].body, self._module.functions[name].first_line
        for match in _STATEMENT.finditer(body):
            self._ptx_line = line + body.count("\n", match.start(), max(match.start("text"), 0))
            line += match[0].count("\n")
            if self._counts_ptx_lines:
                self._place = Place(self._place.file, self._ptx_line, self._text(self._ptx_line))
            if match["brace"]:
                scope = scope.new_child() if match["brace"] == "{" else scope.parents
            elif match["location"]:
                self._move_to(match["location"])
            elif match["targets"]:
                scope[match["label"]] = split_list(match["targets"])
            elif match["label"]:
                scope[match["label"]] = Label(len(self.statements))
            elif match["text"].startswith("."):
                self._declare(match["text"], scope)
            elif parts := _INSTRUCTION.match(match["text"]):
                self._read_instruction(parts["opcode"], parts["rest"], parts["guard"], scope)
        end.position = len(self.statements)
        self._calling.pop()

    def add(
        self, opcode: str, operands: tuple[str, ...], scope: Scope, guard: str | None = None
    ) -> None:
        is_named_barrier = opcode.startswith("bar") and "red" not in opcode and len(operands) == 2
        # A pipeline wraps its stmatrix and its ld.shared too, and they are the other ends of bugs.
        is_assembly = self._is_pipeline and _ASSEMBLY.search(self._place.text)
        is_wrapped = is_named_barrier or is_assembly or _WRAPPED.match(opcode)
        place = self._call_site() if is_wrapped else self._place
        self.statements.append(_Statement(opcode, operands, guard, scope, place, self._ptx_line))

    def resolve(self, statement: _Statement) -> Instruction:
        operands = tuple(self._operand(text, statement.scope) for text in statement.operands)
        guard = self._operand(statement.guard, statement.scope) if statement.guard else None
        return Instruction(statement.opcode, operands, statement.place, guard, statement.ptx_line)

    def _read_instruction(self, opcode: str, rest: str, guard: str | None, scope: Scope) -> None:
        name = opcode.split(".")[0]
        if name == "ret" and len(self._calling) == 1:
            self.add("exit", (), scope, guard)
        elif name == "ret":
            self.add("bra", ("return",), scope, guard)
        elif name in ("call", "brx"):
            # Each becomes several instructions, so its guard becomes a branch over them.
            after = Label()
            if guard:
                opposite = guard[1:] if guard.startswith("!") else f"!{guard}"
                self.add("bra", ("(after)",), scope.new_child({"(after)": after}), opposite)
            (self._read_call if name == "call" else self._read_jump_table)(rest, scope)
            after.position = len(self.statements)
        else:
            self.add(opcode, split_list(rest), scope, guard)

    def _read_jump_table(self, text: str, scope: Scope) -> None:
        """A switch becomes one comparison for each case."""
        index, table = split_list(text)
        scope = scope.new_child({"(chosen)": Register("chosen", STORAGE["pred"])})
        for case, target in enumerate(scope[table]):
            self.add("setp.eq.u32", ("(chosen)", index, str(case)), scope)
            self.add("bra", (target,), scope, "(chosen)")

    def _read_call(self, text: str, scope: Scope) -> None:
        call = _CALL.match(text)
        if call is None or isinstance(scope.get(call["name"]), Register):
            raise UnsupportedError.at(self._place, "a call through a pointer", "Call it by name.")
        passed = (*split_list(call["results"]), *split_list(call[3]))
        callee = self._module.functions.get(call["name"])
        if callee is None:  # CUDA supplies it, as it does printf
            self.add(call["name"], tuple(f"[{name}]" for name in passed), scope)
            return
        declared = (*callee.results, *callee.parameters)
        names = [read_variable(declaration, "local", {}).name for declaration in declared]
        place = self._place
        self.read_function(call["name"], dict(zip(names, map(scope.get, passed), strict=True)))
        self._place = place

    def _declare(self, text: str, scope: Scope) -> None:
        if registers := re.match(r"\.reg\s*\.(\w+)\s(.*)", text, re.DOTALL):
            if registers[1] not in STORAGE:
                raise UnsupportedError.at(self._place, f"a .{registers[1]} register")
            for item in split_list(registers[2]):
                stem, _, count = item.removesuffix(">").partition("<")  # %r<3> is %r0, %r1, %r2
                for name in [f"{stem}{n}" for n in range(int(count))] if count else [stem]:
                    scope[name] = Register(name, STORAGE[registers[1]])
        elif text.startswith((".shared", ".local", ".param")):
            variable = read_variable(text, "shared" if text.startswith(".shared") else "local", {})
            # A function has one copy of its shared memory, however often it is called.
            if variable.space == "shared":
                variable = self._module.variables.setdefault(variable.name, variable)
            scope[variable.name] = variable

    def _move_to(self, directive: str) -> None:
        """Follow a `.loc`, from inlined code outwards to a line of the kernel's own file."""
        here, *caller = (
            tuple(map(int, found)) for found in re.findall(r"\b(\d+)\s+(\d+)\s+(\d+)", directive)
        )
        chain = [here, *(self._callers_of.get(caller[0], caller) if caller else ())]
        self._chain = self._callers_of[here] = chain
        own = [line for file, line, _ in chain if file == self._own_file and line]
        line = own[0] if own else self._place.line
        inside = "" if here[0] == self._own_file else f"{self._module.files[here[0]]}:{here[1]}"
        self._place = Place(self._place.file, line, self._text(line), inside)

    def _text(self, line: int) -> str:
        return self._lines[line - 1].strip() if 0 < line <= len(self._lines) else ""

    def _call_site(self) -> Place:
        """The line of the kernel's own file that calls the present function, and the way there."""
        chain = [(file, line) for file, line, _ in self._chain if line]
        own = [depth for depth, (file, _) in enumerate(chain) if depth and file == self._own_file]
        if not own:
            return self._place
        line = chain[own[0]][1]
        calls = [f"{self._module.files[file]}:{at}" for file, at in chain[: own[0]]]
        return Place(
            self._place.file, line, self._text(line), ", from ".join(calls[:_CALLERS_SHOWN])
        )

    def _operand(self, text: str, scope: Scope) -> Operand:
        text = text.strip()
        if text.startswith("{"):
            return tuple(self._operand(item, scope) for item in split_list(text[1:-1]))
        if text.startswith("[") and "," in text:
            tensor_map, *box = split_list(text[1:-1])
            start, corner = (self._operand(each, scope) for each in (f"[{tensor_map}]", box[-1]))
            if isinstance(start, Address) and len(box) == 1:
                return replace(start, coordinates=as_tuple(corner))
            return Special(text)
        if "|" in text:
            pair = tuple(self._operand(item, scope) for item in text.split("|"))
            return (
                pair if all(isinstance(each, Register | None) for each in pair) else Special(text)
            )
        if text.startswith("!"):
            return Negated(self._operand(text[1:], scope))
        if (number := read_number(text)) is not None:
            return number
        if text.startswith("[") or "+" in text:
            base, *terms = text.strip("[]").split("+")
            offsets = [read_number(term.strip()) for term in terms]
            if not all(isinstance(each, int) for each in offsets) or "." in base:
                return Special(text)
            return Address(self._operand(base, scope), sum(int(each or 0) for each in offsets))
        if text == "_":
            return None
        # An unknown name or expression is refused later, together with any unknown instructions.
        named = scope.get(text, Special(text))
        if isinstance(named, Register):
            self.registers.add(named)
        elif isinstance(named, Variable):
            self._use(named)
        return named

    def _use(self, variable: Variable) -> None:
        self.variables[variable] = None
        for byte in variable.addresses:
            if byte.target not in self.variables:
                self._use(byte.target)
