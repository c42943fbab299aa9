"""Every kernel compiles for each architecture that it claims, to the instructions it is about."""

import re

import pytest

from labkit.cuda import count_opcodes
from labkit.ops.catalog import all_kernels
from labkit.paths import KERNEL_DIR

CLAIMS = [
    pytest.param(record, sm, id=f"{record.file}:{record.name}:sm_{sm}")
    for record in all_kernels()
    for sm in record.architectures
]
# Reading SASS is slow. Instructions that every generation has are by default looked for only on
# sm_75, sm_90 and sm_120.
ORDINARY = {"LDG", "STG", "LDS", "STS", "SHF", "SHFL", "FFMA", "POPC", "LOP3", "VOTE"}
IN_BETWEEN = (80, 89, 100)


def test_every_kernel_file_has_a_record():
    files = {path.relative_to(KERNEL_DIR).as_posix() for path in KERNEL_DIR.rglob("*.cu")}
    assert files == {record.file for record in all_kernels()}


@pytest.mark.nvrtc
@pytest.mark.parametrize(("record", "sm"), CLAIMS)
def test_compiles_to_its_instructions_without_spills(record, sm, pytestconfig):
    assert record.kernel().resources(sm).spill_bytes == 0
    expected = record.instructions_on.get(sm, record.instructions)
    assert expected
    is_ordinary = all(instruction.split(".")[0] in ORDINARY for instruction in expected)
    if is_ordinary and sm in IN_BETWEEN and not pytestconfig.getoption("--all-sass"):
        return
    opcodes = count_opcodes(record.kernel().sass(sm))
    for instruction in expected:
        assert any(opcode.startswith(instruction) for opcode in opcodes), sorted(opcodes)


@pytest.mark.nvrtc
@pytest.mark.parametrize("record", [r for r in all_kernels() if r.name in ("wgmma", "tuned")])
def test_the_hopper_pipeline_starts_with_the_registers_that_it_hands_over(record):
    """With fewer, the consumers would wait for theirs for ever."""
    assert record.threads * record.kernel().resources(90).registers == 256 * 232 + 128 * 40


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    "record", [r for r in all_kernels() if r.name == "tuned" and r.defines["CLUSTER_SIZE"] > 1]
)
def test_barriers_between_blocks_have_the_clusters_scope(record):
    """The default scope is the block, and PTX then promises nothing to a neighbour."""
    operations = set(re.findall(r"mbarrier\.[\w.:]+", record.kernel().ptx(90)))
    remote = [name for name in operations if "shared::cluster" in name]
    assert remote
    assert all(".cluster." in name.replace("::cluster", "") for name in remote)
    assert any("try_wait" in name and ".acquire.cluster" in name for name in operations)
