import os
import subprocess
import sys
from random import Random
from unittest import mock

import numpy as np
import pytest

import labkit as lk
from labkit.cuda.compile import compiler
from labkit.cuda.compile.cache import cached, digest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LABKIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.nvrtc
def test_key_covers_source_headers_options_and_architecture(tmp_path, monkeypatch):
    compiles = []
    run_nvrtc = compiler._run_nvrtc
    monkeypatch.setattr(compiler, "_run_nvrtc", lambda *a: compiles.append(a) or run_nvrtc(*a))
    source, inner = tmp_path / "put.cu", tmp_path / "sub" / "inner.cuh"
    inner.parent.mkdir()
    source.write_text('#include "sub/outer.cuh"\n__global__ void put(int* x) { *x = A + B; }')
    (inner.parent / "outer.cuh").write_text('#include "inner.cuh"')
    inner.write_text("#define A 1000")

    def ptx(b=1, arch=80):
        return lk.Kernel(source, "put", defines={"B": b}).ptx(arch)

    assert ", 1001;" in ptx()
    assert ", 1001;" in ptx()
    assert len(compiles) == 1
    assert ", 1002;" in ptx(b=2)
    assert "sm_75" in ptx(arch=75)
    inner.write_text("#define A 2000")
    assert ", 2001;" in ptx()
    source.write_text(source.read_text().replace("+", "-"))
    assert ", 1999;" in ptx()


def test_no_spoilt_byte_of_an_entry_gives_other_content(cache):
    cached("key", lambda: {"file": b"good" * 9})
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    for at in range(len(whole)):
        entry.write_bytes(whole[:at] + bytes([whole[at] ^ 0x57]) + whole[at + 1 :])
        assert cached("key", lambda: {"file": b"good" * 9}) == {"file": b"good" * 9}


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda _: b""])
def test_a_damaged_entry_is_rebuilt(cache, damage):
    cached("key", lambda: {"file": b"good"})
    (entry,) = cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached("key", lambda: {"file": b"rebuilt"}) == {"file": b"rebuilt"}
    assert cached("key", lambda: {}) == {"file": b"rebuilt"}


HALF_WRITTEN = """
import sys
from labkit.cuda.compile.cache import cached, digest

class Files(dict):
    def items(self):
        yield "first", b"slow" * 100_000
        print("half-way", flush=True)
        sys.stdin.readline()
        yield "second", b"slow"

cached("key", Files)
"""


@pytest.mark.parametrize("killed", [False, True])
def test_another_process_half_way_through_the_same_entry(killed):
    ours = {"first": b"quick", "second": b"quick"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HALF_WRITTEN], **pipes) as other:
        assert other.stdout.readline() == "half-way\n"
        if killed:
            other.kill()
        assert cached("key", lambda: ours) == ours
        other.communicate(None if killed else "\n")
    theirs = {"first": b"slow" * 100_000, "second": b"slow"}
    assert cached("key", dict) == (ours if killed else theirs)


def test_an_unwritable_cache_names_the_way_out(cache):
    cache.write_text("a file, not a folder")
    with pytest.raises(lk.LabkitError, match="LABKIT_CACHE_DIR"):
        cached("key", dict)


PUT = "\n__global__ void put(int* x) { *x = VALUE; }"


def value_put_by(source, **defines):
    x = np.zeros(1, np.int32)
    lk.Kernel(source, "put", defines=defines).simulate(1, 1, (x,))
    return x[0]


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    "include",
    [
        "#include HEADER",
        "#define TEXT(name) #name\n#include TEXT(value.cuh)",
        '#include "outer.cuh"',
        '#include /* why */ "value.cuh"',
        '/* why */ #include "value.cuh"',
        '#inc\\\nlude "value.cuh"',
        '%:include "value.cuh"',
        '#include "link.cuh"',
    ],
)
def test_a_header_is_watched_however_it_is_included(tmp_path, monkeypatch, include):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/target.cuh").write_text('#include "value.cuh"')
    (tmp_path / "link.cuh").symlink_to(tmp_path / "elsewhere/target.cuh")
    (tmp_path / "outer.cuh").write_text("#include HEADER")
    monkeypatch.chdir(tmp_path)
    for value in (1, 2):
        (tmp_path / "value.cuh").write_text(f"#define VALUE {value}")
        assert value_put_by(include + PUT, HEADER='"value.cuh"') == value
    if compiler.nvrtc_version() >= (13, 0):
        monkeypatch.delattr(compiler, "_run_nvrtc")
    assert value_put_by(include + PUT, HEADER='"value.cuh"') == 2


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    "head",
    [
        "#include HEADER\n#ifndef VALUE\n#define VALUE 1\n#endif",
        "#if __has_include(OWN)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif",
        '#if __has_include("own.cuh")\n#define VALUE 2\n#else\n#define VALUE 1\n#endif',
    ],
)
def test_a_header_that_appears_is_noticed(tmp_path, head):
    source, defines = tmp_path / "put.cu", {"HEADER": '"common/types.cuh"', "OWN": '"own.cuh"'}
    source.write_text(head + PUT)
    assert value_put_by(source, **defines) == 1
    (tmp_path / "common").mkdir()
    for name in ("common/types.cuh", "own.cuh"):
        (tmp_path / name).write_text("#define VALUE 2")
    assert value_put_by(source, **defines) == 2


@pytest.mark.nvrtc
@pytest.mark.parametrize("include", ['#include "value.cuh"', "#include HEADER"])
def test_a_header_saved_during_the_compile_is_not_stored_as_the_old_one(
    tmp_path, monkeypatch, include
):
    header, run_nvrtc = tmp_path / "value.cuh", compiler._run_nvrtc

    def save_first(source, options, expressions=(), outputs=()):
        if outputs:
            header.write_text("#define VALUE 2")
        return run_nvrtc(source, options, expressions, outputs)

    monkeypatch.chdir(tmp_path)
    for run, expected in [(save_first, 2), (run_nvrtc, 1)]:
        header.write_text("#define VALUE 1")
        monkeypatch.setattr(compiler, "_run_nvrtc", run)
        assert value_put_by(include + PUT, HEADER='"value.cuh"') == expected


def test_the_entries_longest_unused_go_first_and_nothing_else(cache, monkeypatch):
    monkeypatch.setattr("labkit.cuda.compile.cache.MAX_CACHE_BYTES", 35_000)
    keys, files = [digest(number) for number in range(4)], {"file": Random(0).randbytes(10_000)}
    for key in keys[:3]:
        cached(key, lambda: files)
    others = ["thesis.zip", f"{keys[0]}.zip.killed.draft", f"{keys[0]}.zip.running.draft"]
    for name in others:
        (cache / name).write_bytes(bytes(50_000))
    for age, name in enumerate([*others[:2], *(f"{key}.zip" for key in keys[:3])]):
        os.utime(cache / name, (age, age))
    assert cached(keys[0], dict) == files
    cached(keys[3], lambda: files)
    kept = {others[0], others[2], *(f"{keys[number]}.zip" for number in (0, 2, 3))}
    assert {path.name for path in cache.iterdir()} == kept


def test_small_entries_seldom_prune_and_still_keep_near_the_limit(cache, monkeypatch):
    limit = 2**23
    monkeypatch.setattr("labkit.cuda.compile.cache.MAX_CACHE_BYTES", limit)
    files = {"file": Random(0).randbytes(8000)}
    with mock.patch("os.scandir", wraps=os.scandir) as scans:
        for number in range(1200):
            cached(digest(number), lambda: files)
    assert scans.call_count < 400
    assert 0.98 * limit < sum(path.stat().st_size for path in cache.iterdir()) < 1.02 * limit


CROWDED = """
from random import Random

from labkit.cuda.compile import cache

cache.MAX_CACHE_BYTES = 20_000
for turn in range(300):
    files = {"file": Random(turn % 7).randbytes(5000)}
    assert cache.cached(cache.digest(turn % 7), lambda: files) == files
"""


def test_processes_that_prune_each_others_entries_get_right_answers(cache):
    processes = [subprocess.Popen([sys.executable, "-c", CROWDED]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert sum(path.stat().st_size for path in cache.iterdir()) <= 20_000


@pytest.mark.nvrtc
def test_a_hidden_header_that_the_compiler_would_misread_is_refused(tmp_path, monkeypatch):
    if compiler.nvrtc_version() < (13, 0):
        pytest.skip("NVRTC 12 does not list the headers that it opens")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "value.cuh").write_text("// all one comment\n#define VALUE 2", newline="\r")
    source = "#include HEADER\n#ifndef VALUE\n#define VALUE 1\n#endif" + PUT
    with pytest.raises(lk.LabkitError, match=r"value\.cuh has lines that end in CR"):
        value_put_by(source, HEADER='"value.cuh"')


@pytest.mark.nvrtc
def test_a_define_may_have_any_name_that_a_macro_may():
    defines = {"N": 4, "T": "int", "TWICE(x)": "2 * x", "UNUSED": "\\", "VALUE": "TWICE(T(N))"}
    assert value_put_by(PUT, **defines) == 8
    with pytest.raises(lk.LabkitError, match="'VALUE=2' is no name for a macro"):
        value_put_by(PUT, **{"VALUE=2": 1})
