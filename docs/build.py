"""Write docs/benchmarks.md and docs/kernels.md from the recorded results and the kernel records."""

import textwrap
from pathlib import Path

from labkit.bench import all_suites
from labkit.bench.kernels_run import has_run
from labkit.cuda import KernelRecord
from labkit.cuda.record import ARCHITECTURES
from labkit.ops.catalog import kernels_by_topic

BENCHMARKS = """\
# Benchmarks

<!-- Written by docs/build.py from labkit/bench/recorded/. -->

```
.uv/bin/uv run --extra peers labkit bench [SUITE ...] [--save FOLDER]
```

With no suite named, it runs all but `labs_in_browser`, which takes ten minutes.

Each result is checked before it is timed. GPU times come from CUDA events around each call, after a
warm-up. The calls are queued behind a waiting kernel, so the host's speed is not in the figure;
if the card catches up all the same, the round is run again behind a longer wait.
Rivals take turns for five rounds of up to ten calls, and so meet the same clocks. A figure is the
median; ± is half the gap between the 10th and 90th percentiles. One multiply-add counts as two
operations, and bandwidth counts bytes read plus bytes written.

The rounds are bursts of milliseconds. Under sustained load a card lowers its clocks to stay within
its power limit, and tensor-core rates fall with them.

`--save` writes one JSON file a suite, and never over an earlier one. Its fields are `format` (1),
`suite`, `machine`, `driver`, `date`, `source_hash` and `measurements`, each of which has `case`,
`name`, `role`, `value`, `unit`, `low` and `high`. `labkit.bench.Results.load` reads it back.
"""

KERNELS = """\
# Kernels

<!-- Written by docs/build.py from the kernel records and labkit/bench/recorded/kernels_run.txt. -->

The tests compile every kernel for each architecture marked below, and check that it has the
instructions that it is about and no spills. **Run** means that the GPU tests launched the kernel's
present source on such a card, and all passed. Elsewhere it is only **compiled**, and its speed
there is unknown. Cards in between, such as sm_86, get the kernels of the column before theirs.
"""


def benchmarks_page() -> str:
    sections = [
        f"## {suite.title}\n\n{_wrap(f'`labkit bench {suite.name}`. {suite.method}')}\n\n"
        f"{suite.recorded()}\n"
        for suite in all_suites()
    ]
    return "\n".join([BENCHMARKS, *sections])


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
