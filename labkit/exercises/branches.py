"""The two versions of a `%%cuda` cell that has `#ifdef SOLUTION` in it."""

import re
import textwrap

from labkit.errors import LabkitError

_DIRECTIVE = re.compile(r"\s*#\s*(ifdef|ifndef|if|elif|else|endif)\b(.*?)\s*(?://.*|/\*.*)?")
_THE_MACRO = re.compile(r"\s*(?:defined\s*)?\(?\s*SOLUTION\s*\)?")


def version_of(cell: str, is_solution: bool) -> str:
    r"""The cell with one side of each such choice. Other `#if`s stay as they are.

    >>> version_of("#ifdef SOLUTION\nx = 1;\n#else\nx = 0;\n#endif", is_solution=False)
    '%%cuda\nx = 0;\n'
    """
    cell = textwrap.dedent(cell).strip()
    kept = [] if cell.startswith("%%cuda") else ["%%cuda"]
    choices: list[bool | None] = []  # for each open #if, whether we keep this side. None: not ours
    for line in cell.splitlines():
        found = _DIRECTIVE.fullmatch(line)
        word, condition = found.groups() if found else ("", "")
        is_ours = bool(choices) and choices[-1] is not None
        if word.startswith("if") and _THE_MACRO.fullmatch(condition):
            choices.append(is_solution != (word == "ifndef"))
            continue
        if "SOLUTION" in condition or (word == "elif" and is_ours):
            raise LabkitError(f"{line.strip()!r} is not understood. Write `#ifdef SOLUTION`.")
        if word.startswith("if"):
            choices.append(None)
        elif word == "else" and is_ours:
            choices[-1] = not choices[-1]
            continue
        elif word == "endif" and choices and choices.pop() is not None:
            continue
        if False not in choices:
            kept.append(line)
    if choices:
        raise LabkitError("An `#if` or `#ifdef` of the cell has no `#endif`.")
    return "\n".join(kept) + "\n"
