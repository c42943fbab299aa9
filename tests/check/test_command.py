import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import labkit as lk
from labkit.cli import main
from labkit.cli.check import check, running
from labkit.paths import DOCS_DIR

pytestmark = pytest.mark.nvrtc

FILE = str(Path(__file__).with_name("parameters.cu"))
SCALE = "-k scale -g 2 -b 32"
KEYS = (
    "format status exit_code message command file source_file kernel arguments launch warnings "
    "fault problems totals lines conflicted_lines cures patch estimate notes printed saved"
)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, file=FILE):
    return check([file, "--no-estimate", *shlex.split(line)])


def test_a_long_file_shows_the_kernel_and_what_it_calls(capsys):
    assert main(["check", FILE, *f"{SCALE} f32[64] f32[64] 2 64".split()]) == 0
    text = capsys.readouterr().out
    assert "   7  __device__ float twice" in text
    assert '  12    int unused;\n      ^ warning: variable "unused"' in text
    assert "^ global 4-byte store: 2 requests, 8 sectors (ideal 8)" in text
    assert "never_called" not in text
    assert text.endswith("Passed.\n")


@pytest.mark.parametrize(
    ("line", "status", "code", "words"),
    [
        (f"{SCALE} [64] [64] 2 64", "passed", 0, "Passed."),
        ("-k racy -g 1 -b 64 [64]", "problems", 1, "1 problem at line 20"),
        (f"{SCALE} [60] [64] 2 64", "fault", 1, "out of bounds at line 14"),
        (f"{SCALE} null [64] 2 64", "fault", 1, "out of bounds at line 14"),
        ("-k endless -g 1 -b 1 [1] --budget 500", "fault", 1, "over budget"),
        (f"{SCALE} [64] [64] 2 64 -Dtwice=1", "compile error", 2, "parameters.cu(7)"),
        (f"{SCALE} f64[64] [64] 2 64", "usage error", 2, "points to f32, not f64"),
        (f"{SCALE} u8[256] [64] 2 64", "usage error", 2, "points to f32, not u8"),
        (f"{SCALE} int4[512] [64] 2 64", "usage error", 2, "points to f32, not int4"),
        (f"{SCALE} 64 [64] 2 64", "usage error", 2, "takes an array"),
        (f"{SCALE} [64] [64] [2] 64", "usage error", 2, "takes a number"),
        (f"{SCALE} [64] [64] 2 6.4", "usage error", 2, "whole number"),
        (f"{SCALE} [64] [64] 2 3000000000", "usage error", 2, "cannot hold"),
        (f"{SCALE} [64] [64] 2 64 1", "usage error", 2, "takes 4 arguments"),
        (f"{SCALE} [64] [64] 2 n=64", "usage error", 2, "no parameter called n"),
        (f"{SCALE} [1e6,1e6] [64] 2 64", "usage error", 2, "Give smaller sizes"),
        (f"{SCALE} --gird 2", "usage error", 2, "no option --gird"),
        ("-k scale -g 0", "usage error", 2, "whole numbers from 1"),
        ("-k scael", "usage error", 2, "no kernel called"),
        ("-k peek -g 1 -b 1 f32:8x32 [1]", "usage error", 2, "needs the box"),
    ],
)
def test_every_outcome_is_json_with_the_same_keys(line, status, code, words, capsys):
    assert main(["check", FILE, "--json", *shlex.split(line)]) == code
    answer = json.loads(capsys.readouterr().out)
    assert list(answer) == KEYS.split()
    assert (answer["status"], answer["exit_code"]) == (status, code)
    assert words in answer["message"]


def test_a_bug_of_labkits_is_not_blamed_on_the_kernel(monkeypatch):
    monkeypatch.setattr(running, "_sampled", lambda _: 1 / 0)
    report = run(f"{SCALE} [64] [64] 2 64")
    assert (report.status, report.exit_code) == ("internal error", 2)


def test_messages_speak_of_parameters_and_options():
    assert "element 60 of x" in run(f"{SCALE} [60] [64] 2 64").to_dict()["fault"]["detail"]
    assert "set by --shared-bytes" in str(run("-k dynamic -g 1 -b 32 --smem 64 [32]"))


@pytest.mark.parametrize("start", ["", "-k scale", "-k scale by=3 -b 64", "-k dynamic", "-k kinds"])
def test_too_little_leads_to_a_command_that_runs(start):
    report = run(start)
    assert report.exit_code == 2
    for _ in range(2):  # first the kernel, then its arguments
        if report.command:
            assert report.error.endswith(report.command)
            report = check(shlex.split(report.command)[2:])
    assert report.request is not None
    assert report.status == ("fault" if "kinds" in start else "passed")  # its struct is all zeros


def test_one_kernel_needs_no_name_and_its_launch_is_quoted():
    Path("one.cu").write_text(
        "__global__ void one(int* x, int n) { *x = n; }\nint main() { one<<<4,\n 64>>>(0, 1); }"
    )
    error = run("", "one.cu").error
    assert "The kernel is one(int* x, int n).\nLine 2 launches it: one<<<4, 64>>>(0, 1);" in error
    assert run("-g 1 -b 1 [1] 3", "one.cu").status == "passed"


@pytest.mark.parametrize(
    "line",
    [
        "--grid 2,1 --block 32x1 float32[8,8] float[64] -0.5 64",
        "count=64 by=-.5f -g 2 f32:8x8 -b 32 y=f32:64",
        "f32[8, 8] --grid=2 f32[64], -5e-1 count = 0x40 --threads '(32, 1, 1)'",
        "-g 2 -b 32 8x8 [64] -0.5 8*8",
    ],
)
def test_spellings_of_one_launch(line):
    answer = run(f"-k scale {line}").to_dict()
    expected = {"x": "f32:8x8:random", "y": "f32:64:random", "by": "-0.5", "count": "64"}
    assert answer["arguments"] == expected
    assert (answer["launch"]["grid"], answer["launch"]["block"]) == ([2, 1, 1], [32, 1, 1])


def test_every_kind_of_argument_reaches_the_kernel():
    words = "'(f32:9, 7:i32)' 1.5 bf16:4:range e4m3:4:3 uint4:8:range int4:2:range '(5,6)' null"
    assert run(f"-k kinds -g 1 -b 1 {words} --variable bias=f32:2:4 --save .").status == "passed"
    expected = [7, 1.5, 3, 3, np.float32(0x76543210), 5, 6, 1, 4]
    assert np.load("view.0.npy").tolist() == expected
    assert "--variable bias=VALUE" in str(run(f"-k kinds -g 1 -b 1 {words}"))


def test_a_tensor_map():
    assert run("-k peek -g 1 -b 1 f32:8x32:range:box=8x32:swizzle=128 [1] --save .").exit_code == 0
    assert np.load("out.npy").tolist() == [36]  # row 1 starts with its second chunk


def test_a_file_is_replaced_only_on_request():
    np.save("x.npy", np.arange(64.0))
    np.save("y.npy", np.zeros(64, np.float32))
    assert "x.npy:f32 converts it" in run(f"{SCALE} x.npy y.npy 3 64").error
    line = f"{SCALE} x.npy:f32 y.npy 3 64"
    assert run(line).status == "passed"
    assert "add --overwrite" in run(f"{line} --save .").error
    assert "add --overwrite" in run(f"{line} --save-cured {FILE}").error
    assert not np.load("y.npy").any()
    assert run(f"{line} --save results").saved == ["results/y.npy"]
    assert run(f"{line} --save . --overwrite").saved == ["y.npy"]
    assert np.load("y.npy").tolist() == np.load("results/y.npy").tolist() == list(range(0, 384, 6))
    assert "cannot be written" in run(f"{line} --save x.npy").error


def test_a_sample_takes_both_ends_of_the_grid_in_whole_clusters():
    kernel = lk.Kernel(FILE, "which_blocks")
    for cluster, expected in ((None, [0, 1, 23]), ((2, 1), [0, 1, 22, 23])):
        marks = np.zeros(24, np.int32)
        simulation = kernel.simulate((6, 4), 32, (marks,), sample=3, cluster=cluster)
        assert np.flatnonzero(marks).tolist() == expected
        assert f"{len(expected)} of 24 blocks" in simulation.summary


def test_a_large_launch_is_sampled_and_its_last_block_is_checked():
    launch = run("-k scale -g 100 -b 256 [25600] [25600] 1 25600").to_dict()["launch"]
    assert launch["simulated_blocks"] == launch["blocks"] == 100
    report = run("-k which_blocks -g 2048x1024 -b 1024 [2048,1024]")
    assert report.to_dict()["launch"]["simulated_blocks"] == 2
    assert "Only the first and last blocks ran" in str(report)
    assert (
        "block (2047, 1023)" in run("-k which_blocks -g 2048x1024 -b 1024 [2097151]").fault.detail
    )


def test_too_much_work_is_refused_with_what_to_give(monkeypatch):
    line = "-k long_loop -g 4096 -b 256 [4096] [1048576]"
    report = run(f"{line} 4096 --budget 2000")
    assert (report.status, report.exit_code) == ("too large", 2)
    assert report.command.endswith("depth=256")
    assert check(shlex.split(report.command)[2:]).status == "passed"
    assert "has room for about" in run(f"{line} 256 --sample all").error
    monkeypatch.setattr(
        running, "_sampled", lambda _: running.signal.raise_signal(running.signal.SIGPROF)
    )
    assert "more time with --seconds" in run(f"{line} 256").error


def test_the_manual_shows_what_the_command_prints(capsys):
    blocks = (DOCS_DIR / "check.md").read_text("utf-8").split("```")[1::2]
    Path("transpose.cu").write_text(blocks[0].removeprefix("cuda\n"))
    sessions = [
        block.removeprefix("console\n$ ") for block in blocks if block.startswith("console")
    ]
    assert sessions
    for command, expected in (session.split("\n", 1) for session in sessions):
        main(shlex.split(command)[1:])
        shown = "".join(capsys.readouterr())
        assert re.sub(r"[\d.]+ us", "", shown) == re.sub(r"[\d.]+ us", "", expected)


def test_a_template_needs_only_the_arguments_that_have_no_default():
    Path("t.cu").write_text("template <int A = 2, int B = 4> __global__ void t(int* x) { *x = A; }")
    assert run("-g 1 -b 1 [1]", "t.cu").status == "passed"
    Path("t.cu").write_text("template <class T, int B = 4> __global__ void t(T* x) { *x = B; }")
    assert "--kernel 't<T, 4>'" in run("-g 1 -b 1 [1]", "t.cu").command


def test_a_file_is_not_mistaken_for_its_namesake_in_the_current_folder():
    Path("other").mkdir()
    Path("k.cu").write_text("// not this one")
    Path("other/k.cu").write_text(f"__global__ void k(int* x) {{ *x = 1; }}  // {Path.cwd()}")
    assert "   1  __global__ void k" in str(run("-g 1 -b 1 [1]", "other/k.cu"))
