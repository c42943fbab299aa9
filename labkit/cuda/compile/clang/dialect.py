"""Two things that NVIDIA's compiler allows and clang does not, respelled with lines unmoved."""

import re

_TEMPLATE = re.compile(r'\b_*asm_*[\s\w]*\((?:\s*"(?:\\.|[^"\\\n])*")+\s*:')
_FUNCTION_HEAD = re.compile(r"\b(?:constexpr|__device__)\b[^;={}()#]*\(")


def for_clang(text: str) -> str:
    """An `asm` with operands may name a register with one percent sign.

    >>> print(for_clang('asm("mov.u32 %0, %laneid; // %%tid" : "=r"(lane));'))
    asm("mov.u32 %0, %%laneid; // %%tid" : "=r"(lane));

    And a constant outside any function may call a device function. prelude.h has the macro.

    >>> for_clang("__device__ constexpr int twice(int x);")
    '__DEVICE__ constexpr int twice(int x);'
    """
    return _FUNCTION_HEAD.sub(_for_both_sides, _TEMPLATE.sub(_with_escaped_registers, text))


def _with_escaped_registers(template: re.Match[str]) -> str:
    return re.sub(r"(?<!%)%(?=[A-Za-z_])", "%%", template[0])


def _for_both_sides(head: re.Match[str]) -> str:
    is_constant = "constexpr" in head[0].split()
    return head[0].replace("__device__", "__DEVICE__") if is_constant else head[0]
