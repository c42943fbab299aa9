"""Write docs/benchmarks.md and docs/kernels.md from the recorded results and the kernel records."""

import textwrap
from pathlib import Path

from labkit.bench import Suite, all_suites
from labkit.bench.kernels_run import has_run
from labkit.bench.suites import estimates
from labkit.cuda import KernelRecord
from labkit.cuda.record import ARCHITECTURES
from labkit.ops.catalog import kernels_by_topic

BENCHMARKS = """\
# Benchmarks

<!-- Written by docs/build.py from labkit/bench/recorded/. -->

This page has the figures that ship with labkit. To measure them on your own machine, run:

```
.uv/bin/uv run --extra peers labkit bench [SUITE ...] [--save FOLDER]
```

If you name no suite, it runs all but the slow `labs_in_browser`. In the tables, a *peer* is another
library that does the same job, a *rung* is one of labkit's [kernels](kernels.md), and a *device
copy* is a plain copy within the GPU's memory.

`--save` writes a JSON file for each suite, and never replaces an earlier one. Its fields are
`format` (1), `suite`, `machine`, `driver`, `date`, `source_hash` and `measurements`. A measurement
has `case`, `name`, `role`, `value`, `unit`, `low` and `high`. `labkit.bench.Results.load` reads it.

## How the figures are measured

Each result is checked before it is timed. A figure is the median, and ± is half the gap between the
10th and 90th percentiles. One multiply-add counts as two operations, and bandwidth counts bytes
read plus bytes written.

GPU times come from CUDA events around each call, after a warm-up. The calls are queued behind a
kernel that waits, so that the host's speed is not in the figure. If the card catches up with the
host anyway, the round is run again behind a longer wait.

Calls that are compared take turns, for five rounds of up to ten calls, so they all meet the same
clocks. A round lasts milliseconds. Under sustained load a card lowers its clocks to stay within its
power limit, so expect lower tensor-core rates there.
"""

KERNELS = """\
# Kernels

<!-- Written by docs/build.py from the kernel records and labkit/bench/recorded/kernels_run.txt. -->

Use this page to find a kernel's source, and to see which cards it supports. Where several kernels
do the same job, each adds one idea to the last, and is called a *rung*. You can choose one by its
name, as in `lk.gemm_b1(a, b, kernel="tiled")`.

| mark | meaning |
|---|---|
| compiled | Its machine code (SASS) has the expected instructions and no register spills. |
| run | The GPU tests also launched its present source on such a card, and they all passed. |
| no mark | It does not support that architecture. |

A card between two columns, such as sm_86, gets the kernels of the column before it.
"""


def benchmarks_page() -> str:
    sections = [
        f"## {suite.title}\n\n{_wrap(f'`labkit bench {suite.name}`. {suite.method}')}\n\n"
        f"{_figures(suite)}\n"
        for suite in all_suites()
    ]
    return "\n".join([BENCHMARKS, *sections])


def _figures(suite: Suite) -> str:
    return str(estimates.recorded_accuracy() if suite is estimates.SUITE else suite.recorded())


def kernels_page() -> str:
    head = ["kernel", "what it adds", "SASS on sm_90", *(f"sm_{sm}" for sm in ARCHITECTURES)]
    sections = []
    for topic, records in kernels_by_topic().items():
        rows = [head, ["---"] * len(head), *map(_kernel_row, records)]
        sections.append(f"## {topic}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows))
    return "\n".join([KERNELS, *sections])


def _kernel_row(record: KernelRecord) -> list[str]:
    instructions = record.instructions_on.get(90, record.instructions)
    states = {sm: "run" if has_run(record, sm) else "compiled" for sm in record.architectures}
    return [
        f"[{record.name}](../kernels/{record.file})",
        record.idea,
        ", ".join(f"`{instruction}`" for instruction in instructions),
        *(states.get(sm, "") for sm in ARCHITECTURES),
    ]


def _wrap(text: str) -> str:
    return "\n\n".join(
        textwrap.fill(paragraph, 100, break_on_hyphens=False) for paragraph in text.split("\n\n")
    )


PAGES = {"benchmarks.md": benchmarks_page, "kernels.md": kernels_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), encoding="utf-8")
