"""The package as a whole: its promised names, its import, and its wheel."""

import inspect
import os
import pkgutil
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import labkit as lk

ROOT = Path(__file__).parents[1]
PROMISED = Path(__file__).with_name("public_calls.txt")


def describe(name, thing):
    """A call's parameters and defaults, without the annotations, which may change."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return name
    signature = inspect.signature(thing)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"{name}{inspect.Signature(bare)}"


def public_calls():
    for name in lk.__all__:
        thing = getattr(lk, name)
        yield describe(name, thing)
        if inspect.isclass(thing) and not issubclass(thing, Exception):
            for member in (member for member in dir(thing) if not member.startswith("_")):
                yield describe(f"{name}.{member}", getattr(thing, member))


def test_public_calls_are_the_promised_ones():
    """A line of public_calls.txt may gain an optional parameter, and may never go."""
    assert list(public_calls()) == PROMISED.read_text().splitlines()


def test_every_name_that_a_release_has_shown_is_still_there():
    """Learners' notebooks hold these, so a line of shown_names.txt may never go."""
    shown = PROMISED.with_name("shown_names.txt").read_text().split()
    assert all(pkgutil.resolve_name(name) is not None for name in shown)


def modules_after(code):
    program = f"import sys, labkit as lk; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_import_loads_nothing_until_it_is_used():
    loaded = modules_after("pass")
    assert {name for name in loaded if "labkit" in name} == {"labkit", "labkit.lazy"}
    assert "numpy" not in loaded


def test_work_on_the_cpu_loads_no_heavy_part():
    loaded = modules_after("x = lk.pack([[1]], 'uint1'); lk.gemm_b1(x, x); lk.Layout(4)")
    assert not {"cupy", "matplotlib", "ipywidgets", "torch", "labkit.viz", "labkit.sim"} & loaded


def test_a_module_that_the_docs_name_loads_by_its_dotted_name():
    names = (
        "lk.ops.weights.Recipe, lk.formats.fields, lk.packed.rounding_error, lk.cuda.time_on_gpu"
    )
    assert "labkit.ops.weights" in modules_after(names)


def test_conda_gets_the_same_packages_and_compiler():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    conda = (ROOT / "environment.yml").read_text()
    listed = re.sub(r"-(base|core)>", ">", conda).replace("ml_dtypes", "ml-dtypes").split()
    assert {line.partition(";")[0] for line in project["dependencies"]} <= set(listed)
    (version,) = re.findall(r"cuda-version=(\S+)", conda)
    assert any(f"]=={version}.*" in line for line in project["optional-dependencies"]["cuda13"])


FROM_THE_WHEEL = """
from pathlib import Path
import labkit as lk
from labkit.bench import recorded
from labkit.course import copy_course
from labkit.ops.catalog import all_kernels

assert Path(lk.__file__).is_relative_to(Path.cwd())
assert all(record.kernel().source.text for record in all_kernels())
assert lk.size(lk.parse_layout("(_4,_8):(_1,_4)")) == 32
print(recorded("gemm_b1").source_hash)
copy_course(Path("course"))
"""


def test_the_wheel_holds_kernels_results_and_the_course(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path)
    environment = os.environ | {"JUPYTER_DATA_DIR": str(tmp_path / "jupyter")}
    subprocess.run(
        [sys.executable, "-c", FROM_THE_WHEEL], cwd=tmp_path, env=environment, check=True
    )
    for folder, pattern in [("notebooks", "*.ipynb"), ("kernels", "*/*"), ("docs", "*.md")]:
        copied = {path.name for path in (tmp_path / "course" / folder).glob(pattern)}
        assert copied == {path.name for path in (ROOT / folder).glob(pattern)}
