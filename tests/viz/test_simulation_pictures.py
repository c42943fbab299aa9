import numpy as np
import pytest

import labkit as lk
from labkit.analysis.coalescing import coalescing
from labkit.ops.simulated import simulate_transpose

SOURCE = """__global__ void k(int* y) {  // <script>alert("&")</script>
  y[0] += threadIdx.x;
}"""


@pytest.mark.nvrtc
@pytest.mark.parametrize("blank_lines", [0, 500])
def test_the_source_stays_text_and_shows_its_problems(blank_lines):
    simulation = lk.Kernel("\n" * blank_lines + SOURCE, "k").simulate(1, 32, (np.zeros(1, "i4"),))
    markup = lk.show(simulation).html
    assert "<script>" not in markup and "&lt;script&gt;" in markup
    assert "race: thread" in markup and "global 4-byte store: 1 request, 1 sector" in markup
    assert markup.count("<tr") <= 6


@pytest.mark.nvrtc
def test_a_run_and_each_of_its_sites_draw():
    run = simulate_transpose(np.zeros((32, 32), np.float32), "shared")
    assert "simulated on the CPU" in lk.show(run).html
    for site in run.simulation.trace:
        assert site.unit in lk.show(site, request=1).description


def test_a_global_request_has_a_row_for_each_sector():
    markup = lk.show(coalescing([0, 0, 4, None, 4100])).html
    assert "byte 0: lanes 0, 1" in markup and "byte 4,096" in markup and "byte 32<" not in markup
