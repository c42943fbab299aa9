import subprocess
import sys

import pytest

import labkit as lk
from labkit.cuda import compiler
from labkit.cuda.cache import cached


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


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-20], lambda data: data.replace(b"good", b"evil"), lambda _: b""]
)
def test_a_damaged_entry_is_rebuilt(cache, damage):
    cached("key", lambda: {"file": b"good"})
    (entry,) = cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached("key", lambda: {"file": b"rebuilt"}) == {"file": b"rebuilt"}
    assert cached("key", lambda: {}) == {"file": b"rebuilt"}


HALF_WRITTEN = """
import sys
from labkit.cuda.cache import cached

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
