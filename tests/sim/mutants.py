"""Each shipped kernel with one of its barriers taken out.

As a program, on a GPU, it records what compute-sanitizer says of them:

    python -m tests.sim.mutants tests/data/simulator/racecheck_h200.json
"""

import json
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import labkit as lk
from labkit import Kernel
from labkit.cuda.compile.source import Source
from labkit.ops.catalog import all_kernels
from labkit.ops.gemm.simulated import simulate_gemm_e5m2
from labkit.paths import KERNEL_DIR
from labkit.sim import SIMULATED_SM
from tests.sim.portable_cases import CASES, RECORDS

BARRIER = re.compile(r"__sync(?:threads|warp)\(\)")


class _Launched(Exception):
    pass


@cache
def launch_of(file):
    """A kernel of this file, and its (grid, block, arguments, shared bytes) for a small run."""
    check = CASES[file][0]
    if file.startswith("gemm_e5m2/"):  # a second tile, or the loop's last barrier guards nothing
        a = lk.pack(np.arange(9 * 141).reshape(9, 141) % 7, "e5m2")
        check = partial(simulate_gemm_e5m2, a, a, RECORDS[file].name)

    def stop(kernel, grid, block, args, shared_bytes=0, **options):
        if kernel.name == RECORDS[file].entry:
            raise _Launched(kernel, (grid, block, args, shared_bytes))
        return simulate(kernel, grid, block, args, shared_bytes=shared_bytes, **options)

    simulate = Kernel.simulate
    with mock.patch.object(Kernel, "simulate", stop), pytest.raises(_Launched) as launched:
        check()
    return launched.value.args


@dataclass(frozen=True)
class Mutant:
    file: str  # of the kernel
    edited: str  # the same file, or one of its headers
    barrier: int  # counted from 1 in the edited file; 0 takes none out

    @property
    def name(self):
        if not self.barrier:
            return self.file
        return f"{self.file} without barrier {self.barrier} of {self.edited}"

    def build(self, folder):
        """The kernel, in a copy of kernels/ that is made in `folder`, and its launch."""
        root = shutil.copytree(KERNEL_DIR, folder / "kernels")
        if self.barrier:
            text = (root / self.edited).read_text()
            start, end = list(BARRIER.finditer(text))[self.barrier - 1].span()
            (root / self.edited).write_text(text[:start] + text[end:])
        original, launch = launch_of(self.file)
        kernel = Kernel(root / self.file, original.name, defines=dict(original.source.defines))
        kernel.source = replace(kernel.source, include_dirs=(kernel.source.folder, root))
        return kernel, launch


def all_mutants():
    mutants = []
    for file in sorted({record.file for record in all_kernels() if record.supports(SIMULATED_SM)}):
        source = Source.of(KERNEL_DIR / file, {})
        own = [
            Mutant(file, path.relative_to(KERNEL_DIR).as_posix(), number)
            for path, text in {KERNEL_DIR / file: source.text, **source.headers()}.items()
            for number in range(1, len(BARRIER.findall(text)) + 1)
        ]
        mutants += [Mutant(file, file, 0), *own] if own else []
    return mutants


def has_race_on_gpu(launches):
    command = ["compute-sanitizer", "--tool", "racecheck", sys.executable, "-m", "tests.sim.replay"]
    output = subprocess.run([*command, launches], capture_output=True, text=True, check=True).stdout
    return int(re.search(r"RACECHECK SUMMARY: (\d+) hazard", output)[1]) > 0


def record(path):
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(8) as pool:
        verdicts = {}
        for number, mutant in enumerate(all_mutants()):
            folder = Path(root, str(number))
            kernel, launch = mutant.build(folder)
            (folder / "launch").write_bytes(pickle.dumps([(kernel.source, kernel.name, launch)]))
            verdicts[mutant.name] = pool.submit(has_race_on_gpu, folder / "launch")
        found = {name: verdict.result() for name, verdict in verdicts.items()}
    path.write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
