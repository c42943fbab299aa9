"""Random jumps against plain Python, and random accesses against the definition of a race."""

import itertools
import random

import numpy as np
import pytest

from labkit import Kernel

pytestmark = pytest.mark.nvrtc

BLOCKS = 12


def random_jumps(rng):
    """For each block of code: a number to mix in, and where to go on an odd and an even result."""
    return [(rng.getrandbits(31), *rng.choices(range(BLOCKS), k=2)) for _ in range(BLOCKS)]


@pytest.mark.parametrize("seed", range(6))
def test_a_tangle_of_gotos_ends_as_in_python_with_the_warps_together(seed):
    jumps = random_jumps(random.Random(seed))
    body = "\n".join(
        f"b{n}: v = v * 33 + {mix}u; if (--fuel == 0) goto done; "
        f"if (v >> {n + 7} & 1) goto b{odd}; goto b{even};"
        for n, (mix, odd, even) in enumerate(jumps)
    )
    source = f"""__global__ void k(unsigned* x) {{
      unsigned v = x[threadIdx.x], fuel = 1 + threadIdx.x % 40;
      {body}
      done: x[threadIdx.x] = v;
    }}"""

    def in_python(value, fuel, at=0):
        for _ in range(fuel):
            mix, odd, even = jumps[at]
            value = (value * 33 + mix) % 2**32
            at = odd if value >> at + 7 & 1 else even
        return value

    x = np.arange(96, dtype=np.uint32) * 12345
    expected = [in_python(value, 1 + thread % 40) for thread, value in enumerate(x.tolist())]
    simulation = Kernel(source, "k").simulate(1, 96, (x,))
    assert x.tolist() == expected
    assert sum(site.requests for site in simulation.sites(op="store")) == 3


# Each step is (what, which thread, at which byte). A store writes the step's number.
SCRIPTED = Kernel(
    """__global__ void k(const int3* steps, int count, char* global, int in_shared, int* sink) {
      __shared__ __align__(8) char shared[16];
      char* memory = in_shared ? shared : global;
      const int me = blockIdx.x * blockDim.x + threadIdx.x;
      for (int n = 0; n < count; ++n) {
        const int3 step = steps[n];
        if (step.x == 0) __syncthreads();
        if (step.x == 1) __syncwarp();
        if (step.y != me) continue;
        if (step.x == 2) sink[me] += memory[step.z];
        if (step.x == 3) sink[me] += *(int*)(memory + step.z);
        if (step.x == 4) memory[step.z] = n + 1;
        if (step.x == 5) *(int*)(memory + step.z) = 0x01010101 * (n + 1);
      }
    }""",
    "k",
)
WIDTHS = {2: 1, 3: 4, 4: 1, 5: 4}


def has_race(steps, in_shared):
    for (i, first), (j, second) in itertools.combinations(enumerate(steps), 2):
        (what, thread, at), (other_what, other, other_at) = first, second
        if min(what, other_what) < 2 or max(what, other_what) < 4 or thread == other:
            continue
        overlap = at < other_at + WIDTHS[other_what] and other_at < at + WIDTHS[what]
        between = {step[0] for step in steps[i:j]}
        if thread // 64 != other // 64:
            is_safe = in_shared
        else:
            is_safe = 0 in between or (1 in between and thread // 32 == other // 32)
        if overlap and not is_safe:
            return True
    return False


@pytest.mark.parametrize("in_shared", [False, True])
def test_races_are_found_exactly_where_the_definition_has_them(in_shared):
    rng, verdicts = random.Random(0), set()
    for _ in range(100):
        steps = []
        for what in rng.choices(range(6), k=7):
            thread = rng.choice([0, 0, 1, 1, 2, 32, 64])
            steps.append((what, thread, rng.randrange(0, 8, WIDTHS.get(what, 1))))
        memory, sink = np.zeros(16, np.uint8), np.zeros(128, np.int32)
        arguments = (np.array(steps, np.int32), len(steps), memory, in_shared, sink)
        verdicts.add(found := bool(SCRIPTED.simulate(2, 64, arguments).races))
        assert found == has_race(steps, in_shared), steps
    assert verdicts == {False, True}
