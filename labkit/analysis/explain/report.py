"""What `explain` found, as verdicts and as text."""

import textwrap
from dataclasses import dataclass

from labkit.analysis.banks.access import AccessReport
from labkit.analysis.banks.conflicts import BankReport
from labkit.analysis.copy.plan import CopyPlan
from labkit.analysis.swizzle.solver import SwizzleSolution
from labkit.layout import AnyLayout, SwizzledLayout
from labkit.layout.table import offset_grid, rows_and_columns
from labkit.phrases import counted

_TEXT_COLUMNS = 100
_CORNER = (8, 16)


@dataclass(frozen=True, repr=False)
class Explanation:
    """The layout, its bank conflicts with their cure, and its copy.

    `banks` or `copy` is None if that question does not apply; `notes` then says why, and lists
    everything that was assumed. `tile` is the layout as the accesses walk it: without a C array's
    pad, and with stages last. `other_reading` is the verdict on the banks if the element's
    width or the swizzle's units are not the ones taken, where the text leaves that open.
    """

    layout: AnyLayout
    element_bits: int
    banks: SwizzleSolution | None
    copy: CopyPlan | None
    notes: tuple[str, ...]
    tile: AnyLayout
    other_reading: str = ""

    @property
    def needs_a_fix(self) -> bool:
        """Whether the layout as pasted has conflicts, or a swizzle that splits a vector."""
        before = self.banks.before if self.banks else ()
        return any(not each.conflict_free or self._splits_vectors(each) for each in before)

    @property
    def worst_requests(self) -> dict[str, BankReport]:
        """What is worth measuring, by label: each access at its worst, before and after the fix."""
        if self.banks is None:
            return {}
        fixed = self.banks.after if self.needs_a_fix else ()
        return {
            f"{report.label}, {stage}": report.request(report.worst_request)
            for stage, reports in (("as pasted", self.banks.before), ("fixed", fixed))
            for report in reports
        }

    @property
    def verdicts(self) -> list[str]:
        """Each answer in one line."""
        elements = counted(self.layout.size, "element")
        lines = [f"Layout: {self.layout}, {elements} of {counted(self.element_bits, 'bit')}"]
        if self.tile != self.layout:
            lines.append(f"Tile: {self.tile}")
        otherwise = f"; {self.other_reading}" if self.other_reading else ""
        if self.banks and self.needs_a_fix:
            worst = max(self.banks.before, key=lambda report: report.ways)
            fault = f"{worst.ways}-way conflict ({worst.label})"
            if self._splits_vectors(worst) or worst.conflict_free:
                fault = "the swizzle splits a vector"
            lines += [f"Banks: {fault}{otherwise}", f"Fix: {self.banks.summary}"]
        elif self.banks:
            lines.append(f"Banks: conflict-free as it is{otherwise}")
        if self.copy:
            lines.append(f"Copy: {self.copy.summary}")
        return lines

    @property
    def sections(self) -> dict[str, str]:
        """The answers in full, as plain text by heading."""
        sections = {}
        if self.notes:
            sections["Notes"] = "\n".join(
                textwrap.fill(note, _TEXT_COLUMNS, initial_indent="- ", subsequent_indent="  ")
                for note in self.notes
            )
        sections["Offsets"] = _corner(self.tile)
        if self.banks:
            sections["Banks"] = "\n".join(map(str, self.banks.before))
        if self.banks and self.needs_a_fix:
            sections["Fix"] = str(self.banks)
        if self.copy:
            sections["Copy"] = f"From {self.copy.src} to {self.copy.dst}:\n{self.copy}"
        return sections

    def _splits_vectors(self, report: AccessReport) -> bool:
        """The solver reports on the plain layout where the swizzle takes a vector apart."""
        is_swizzled = isinstance(self.tile, SwizzledLayout) and self.tile.swizzle.target_mask != 0
        return is_swizzled and report.layout != self.tile

    def __repr__(self) -> str:
        sections = [headed(heading, body) for heading, body in self.sections.items()]
        return "\n\n".join(["\n".join(self.verdicts), *sections])


def headed(heading: str, body: str) -> str:
    return f"{heading}\n{'-' * len(heading)}\n{body}"


def _corner(layout: AnyLayout) -> str:
    height, width = rows_and_columns(layout)
    rows, columns = range(min(height, _CORNER[0])), range(min(width, _CORNER[1]))
    offsets = offset_grid(layout, rows, columns).tolist()
    digits = max(len(str(offset)) for row in offsets for offset in row)
    lines = [" ".join(f"{offset:>{digits}}" for offset in row) for row in offsets]
    if (len(rows), len(columns)) != (height, width):
        lines.append(f"(the first {len(rows)} x {len(columns)} of {height:,} x {width:,})")
    return "\n".join(lines)
