"""A syntax tree to the value that it stands for. No pasted text is ever run."""

import bisect
import operator
import re
from dataclasses import replace
from typing import Any

from lark import Token, Tree

from labkit.errors import LabkitError
from labkit.layout.limits import MAX_DEPTH, MAX_INTEGER_BITS
from labkit.layout.swizzle import Swizzle, XorMap
from labkit.layout.text import pointers
from labkit.layout.text.syntax import ParseError, parse_from, start_of, unexpected
from labkit.layout.text.values import Group, Number, Pointer, Reading, Word, as_number, build_layout
from labkit.layout.text.vocabulary import COORDINATE_LAYOUT, Use, compose_chain, meaning_of
from labkit.layout.tuples import as_integer

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_END_OF_DEFINITION = re.compile(r"[ \t]*(?:[;,\])\n]|$)")
_MAX_TREE_DEPTH = 3 * MAX_DEPTH


class Evaluator:
    """Evaluates expressions of one text, in which `definitions` says where each name is set."""

    def __init__(self, text: str, definitions: dict[str, list[int]], reading: Reading) -> None:
        self.text = text
        self.definitions = definitions
        self.reading = reading
        self.definitions_read: list[range] = []
        self._values: dict[int, Any] = {}
        self._unfinished: set[int] = set()
        self._start = 0
        self._depth = 0

    def evaluate(self, tree: Tree, start: int) -> Any:
        """The value of `tree`, which was parsed from `start` on."""
        outer_start, self._start = self._start, start
        try:
            return self._value(tree)
        finally:
            self._start = outer_start

    def _value(self, tree: Any) -> Any:
        position = self._start + start_of(tree)
        if self._depth == _MAX_TREE_DEPTH:
            raise ParseError(f"The text nests more than {MAX_DEPTH} deep. Flatten it.", position)
        self._depth += 1
        try:
            return getattr(self, f"_{tree.data}")(position, *tree.children)
        except ParseError:
            raise
        except LabkitError as error:
            raise ParseError(str(error), position) from error
        finally:
            self._depth -= 1

    # One method for each rule of grammar.lark.

    def _chain(self, position: int, *parts: Tree) -> Any:
        return compose_chain(self.reading, [self._value(part) for part in parts], position)

    def _pair(self, position: int, shape: Tree, stride: Tree) -> Any:
        left, right = self._value(shape), self._value(stride)
        if isinstance(left, Pointer):  # the DSL's raw_ptr(0x7f00: f32, ...)
            return pointers.gather_pointer([left, right])
        return build_layout(self.reading, position, left, right)

    def _sum(self, position: int, first: Tree, *rest: Any) -> Number:
        total = as_number(self._value(first), position)
        for sign, tree in zip(rest[::2], rest[1::2], strict=True):
            total = _calculate(total, str(sign), as_number(self._value(tree), position))
        return total

    _product = _sum

    def _negative(self, position: int, _: Token, operand: Tree) -> Number:
        number = as_number(self._value(operand), position)
        if number.value is None:
            return _calculate(Number(0, position), "-", number)
        return replace(number, value=-number.value, position=position)

    def _basis(self, position: int, scale: Tree, *axes: Tree) -> Pointer:
        address, memory = self._value(scale), self._value(axes[0])
        if isinstance(address, Pointer):  # the DSL's Tensor<0x7f00@gmem o ...>
            return pointers.gather_pointer([address, memory])
        raise ParseError(COORDINATE_LAYOUT, position)

    def _number(self, position: int, token: Token) -> Number | Pointer:
        if len(token) > MAX_INTEGER_BITS:
            raise LabkitError(f"This number is too long; the limit is {MAX_INTEGER_BITS} bits.")
        if token.lower().startswith("0x"):
            return Pointer(address_bits=8 * int(token, 16))
        digits = token.removeprefix("cute::").lstrip("_").replace("m", "-").rstrip("uUlL")
        value = as_integer(int(digits), "This number")
        return Number(value, position, runtime=False if "_" in token else None)

    def _unknown(self, position: int, token: Token) -> Number:
        divisor = re.search(r"div *= *([1-9]\d{0,18})", token)
        return Number(None, position, runtime=True, divisor=int(divisor[1]) if divisor else 1)

    def _mixed_bits(self, position: int, token: Token) -> Number | Pointer:
        return self._number(position, token.update(value=token.rpartition("=")[2]))

    def _pointer(self, _: int, token: Token) -> Pointer:
        return pointers.printed_pointer(token)

    def _swizzled_pointer(self, position: int, name: Tree, token: Token) -> Pointer:
        swizzle = self._value(name)
        if not isinstance(swizzle, Swizzle | XorMap):
            raise ParseError("Only a swizzle can stand directly before a pointer.", position)
        return replace(pointers.printed_pointer(token), swizzle=swizzle)

    def _group(self, position: int, _: Token, *items: Tree) -> Group:
        return Group(tuple(self._value(item) for item in items), position)

    def _keyword(self, position: int, name: Token, _: Tree) -> None:
        raise unexpected(self.text, position)

    def _name(self, position: int, token: Token, template: Tree | None, call: Tree | None) -> Any:
        name = re.split(r"::|\.", token)[-1]
        template_items: list[Any] = template.children if template else []
        call_items: list[Any] = call.children if call else []
        if template is None and not call_items:
            return self._look_up(name, position)
        meaning = meaning_of(name)
        if meaning is None:
            return Word(f"{name}<...>" if template else f"{name}(...)", position)

        keywords = [item.children for item in call_items if item.data == "keyword"]
        use = Use(
            self.reading,
            name,
            position,
            template=[self._value(item) for item in template_items],
            arguments=[self._value(item) for item in call_items if item.data != "keyword"],
            keywords={str(keyword): self._value(value) for keyword, value in keywords},
        )
        return meaning(use)

    def _look_up(self, name: str, position: int) -> Any:
        if name in self.reading.given:
            self.reading.used.add(name)
            return Number(self.reading.given[name], position, runtime=True)
        if swizzle := re.fullmatch(r"SW_(\d\d?)_(\d\d?)_(\d\d?)", name):
            return Swizzle(*map(int, swizzle.groups()))

        # Source defines a name before its use; g++ explains it afterwards, in "[with T = ...]".
        starts = self.definitions.get(name, [])
        used_at = bisect.bisect_right(starts, position)
        line_end = self.text.find("\n", position) % (len(self.text) + 1)
        if self.text.find("[with ", position, line_end) >= 0:
            candidates = [start for start in starts[used_at : used_at + 1] if start < line_end]
        else:
            candidates = starts[max(used_at - 2, 0) : used_at][::-1]
        for start in candidates:
            if start != self._start and start not in self._unfinished:
                value = self._defined_at(start)
                return Word(name, position) if value is None else value
        return Word(name, position)

    def _defined_at(self, start: int) -> Any:
        """The value on the right of an "=", or None if it is code that labkit does not follow."""
        if start not in self._values:
            try:
                tree, end = parse_from(self.text, start)
            except ParseError:
                return None
            if not _END_OF_DEFINITION.match(self.text, end):
                return None
            self.definitions_read.append(range(start, end))
            self._unfinished.add(start)
            value = self.evaluate(tree, start)
            self._unfinished.remove(start)
            is_opaque = isinstance(value, Word) and not value.name.replace(" ", "").isidentifier()
            self._values[start] = None if is_opaque else value
        return self._values[start]


def _calculate(left: Number, sign: str, right: Number) -> Number:
    for operand in (left, right):
        if operand.value is None and not operand.needs:
            raise ParseError("Give this value a name, or write it in.", operand.position)
    if left.value is None or right.value is None:
        return Number(None, left.position, True, left.needs + right.needs)
    if sign in _ARITHMETIC:
        value = _ARITHMETIC[sign](left.value, right.value)
    elif left.value < 0 or right.value < 1:  # C++ and Python round negative quotients differently
        raise ParseError(f"Cannot divide {left.value} by {right.value} here.", right.position)
    else:
        value = left.value // right.value
    runtime = (
        left.runtime if left.runtime == right.runtime else left.runtime or right.runtime or None
    )
    return Number(as_integer(value, "This result"), left.position, runtime)
