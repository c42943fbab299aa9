import doctest
import pkgutil
import re
import runpy

import pytest

import labkit as lk
from labkit.cli import main
from labkit.paths import DOCS_DIR, NOTEBOOK_DIR

PAGES = [DOCS_DIR.parent / "README.md", *sorted(DOCS_DIR.glob("*.md"))]
LESSONS = sorted((NOTEBOOK_DIR / "src").glob("*.py"))


@pytest.mark.nvrtc
@pytest.mark.parametrize("name", [page.name for page in PAGES if ">>>" in page.read_text("utf-8")])
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"module_relative": False, "encoding": "utf-8", "optionflags": doctest.ELLIPSIS}
    failed, attempted = doctest.testfile(str(DOCS_DIR / name), **options)
    assert attempted > 0
    assert failed == 0


def test_generated_pages_are_up_to_date():
    for name, page in runpy.run_path(str(DOCS_DIR / "build.py"))["PAGES"].items():
        assert (DOCS_DIR / name).read_text(encoding="utf-8") == page(), "run python docs/build.py"


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for path in [*PAGES, DOCS_DIR.parent / "CHANGELOG.md", *LESSONS]:
        folder = NOTEBOOK_DIR if path in LESSONS else path.parent
        links = re.findall(r"\]\(([\w./]+\.[a-z]+)?(?:#(.*?))?\)", path.read_text("utf-8"))
        for file, anchor in links:
            target = folder / file if file else path
            assert target.exists(), f"{path.name} links to {file}"
            assert not anchor or anchor in anchors(target), f"{path.name} links to {file}#{anchor}"


@pytest.mark.parametrize("source", LESSONS, ids=lambda path: path.stem)
def test_each_notebook_is_built_from_its_source(source):
    import jupytext

    path = NOTEBOOK_DIR / f"{source.stem}.ipynb"
    built = jupytext.read(path)
    assert [cell.source for cell in built.cells] == [c.source for c in jupytext.read(source).cells]
    assert any(cell.get("outputs") for cell in built.cells)
    assert "widgets" not in built.metadata
    assert path.stat().st_size < 600_000


def test_ci_runs_the_readmes_test_command():
    (command,) = [line for line in PAGES[0].read_text("utf-8").splitlines() if "pytest" in line]
    assert command in (DOCS_DIR.parent / ".ci/run").read_text()


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in readme] == []


def test_every_public_name_has_an_example_and_every_command_a_row(capsys):
    text = (DOCS_DIR / "api.md").read_text("utf-8")
    code = "".join(example.source for example in doctest.DocTestParser().get_examples(text))
    assert set(re.findall(r"\blk\.(\w+)", code)) == set(lk.__all__)

    with pytest.raises(SystemExit):
        main(["--help"])
    commands = re.findall(r"^ {4}(\w+) ", capsys.readouterr().out, re.MULTILINE)
    assert set(re.findall(r"`labkit (\w+)", text)) == set(commands)


LIMITS = {
    "characters of pasted text, other than Triton's": "layout.limits:MAX_TEXT_CHARACTERS",
    "layouts and tuples in that text": "layout.limits:MAX_EXPRESSIONS_IN_TEXT",
    "tokens in all those layouts and tuples": "layout.limits:MAX_TOKENS_READ",
    "tokens in one expression": "layout.limits:MAX_TOKENS_IN_EXPRESSION",
    "characters that macros expand to": "layout.limits:MAX_MACRO_CHARACTERS",
    "depth of macros": "layout.limits:MAX_MACRO_DEPTH",
    "prints of a TiledCopy or TiledMMA in that text": "layout.limits:MAX_TILINGS_IN_TEXT",
    "values in one such print": "layout.limits:MAX_TILING_VALUES",
    "bits that a swizzle reaches": "layout.limits:MAX_SWIZZLE_BITS",
    "values in a ternary tensor": "formats.scale_rules:MAX_MEAN_COUNT",
    "bits of its code": "ops.neighbours:MAX_BITS",
    "rows of a shortlist": "ops.neighbours:MAX_SHORTLIST",
    "instructions a thread in a check": "exercises.attempt:BUDGET_INSTRUCTIONS",
    "seconds of one call of a Python answer": "exercises.attempt:MAX_SECONDS",
    "seconds of a statement or an exercise, unless `--seconds` is given": "teaching.limits:SECONDS",
    "GiB of a student's memory, unless `--memory` is given": "teaching.limits:MEMORY_GIB",
    "statements of one notebook that hang or crash": "teaching.limits:MAX_RESTARTS",
    "bytes of a submission": "teaching.limits:MAX_SUBMISSION_BYTES",
    "depth of a shape": "layout.limits:MAX_DEPTH",
    "leaves of a shape": "layout.limits:MAX_LEAVES",
    "bits of an integer": "arithmetic:MAX_INTEGER_BITS",
    "elements that `offsets()` lists": "layout.limits:MAX_LISTED_ELEMENTS",
    "cells of `print_layout`": "layout.limits:MAX_TABLE_CELLS",
    "cells of a picture's window": "viz.canvas.window:MAX_WINDOW_CELLS",
    "search steps of a composition": "layout.limits:MAX_CARRY_SEARCH_STEPS",
    "banks of a memory": "analysis.banks.conflicts:MAX_BANKS",
    "lanes of a request": "analysis.banks.conflicts:MAX_LANES",
    "lanes over all requests of an access": "analysis.banks.patterns:MAX_LANE_ACCESSES",
    "elements that a tile spans": "analysis.banks.lane_table:MAX_TILE_ELEMENTS",
    "accesses given to the solver": "analysis.swizzle.solver:MAX_ACCESSES",
    "requests in one measurement": "ops.bank_probe:MAX_REQUESTS",
    "bits of an element": "analysis.copy.plan:MAX_ELEMENT_BITS",
    "bits that a side spans": "analysis.copy.plan:MAX_SPAN_BITS",
    "elements in a destination's interleaved modes": "analysis.copy.modes:MAX_INTERLEAVED_ELEMENTS",
    "vectors that `run_copy` moves": "ops.copy:MAX_VECTORS",
    "words in a picture": "packed.bit_map:MAX_WORDS",
    "axes of a tensor": "ops.weights.checkpoint.gguf_files:MAX_AXES",
    "bytes of its name": "ops.weights.checkpoint.gguf_files:MAX_NAME_BYTES",
    "each of M, N and K": "ops.gemm.operands:LARGEST_DIMENSION",
    "neighbours of a query, `k`": "ops.nearest.rung:MAX_NEIGHBOURS",
    "instructions a thread, unless `budget=` is given": "cuda.kernel:DEFAULT_BUDGET",
    "`printf` calls shown": "sim.instructions.printing:MAX_PRINTS",
    "threads a launch": "sim.run:MAX_THREADS",
    "requests in the trace": "sim.memory.trace:MAX_REQUESTS",
    "bytes of arguments": "sim.memory.contents:MAX_GLOBAL_BYTES",
    "bytes of shared memory a block": "hardware:MAX_SHARED_BYTES",
    "dimensions of an embedding": "ops.embeddings:MAX_DIMENSIONS",
    "characters of the text that names an atom": "layout.limits:MAX_ATOM_CHARACTERS",
    "characters of IR or of Gluon source": "layout.limits:MAX_TRITON_CHARACTERS",
    "different layouts and types in that text": "layout.limits:MAX_TRITON_LAYOUTS",
    "characters of one such layout": "layout.limits:MAX_TRITON_LAYOUT_CHARACTERS",
    "characters of Gluon that are read to follow its layouts": (
        "layout.limits:MAX_GLUON_CHARACTERS_READ"
    ),
    "dimensions of a tensor": "layout.limits:MAX_TRITON_RANK",
    "elements of a tensor, and any number in its layout": "layout.limits:MAX_TRITON_NUMBER",
    "seconds of one run of a compiler": "cuda.compile.nvcc.tools:MAX_COMPILE_SECONDS",
    "bytes of a source file": "cuda.compile.source:MAX_SOURCE_BYTES",
    "axes": "analysis.hopper.map_rules:MAX_RANK",
    "elements along an axis": "analysis.hopper.map_rules:MAX_AXIS",
    "elements along an axis of the box": "analysis.hopper.map_rules:MAX_BOX",
    "bytes of the box": "analysis.hopper.map_rules:MAX_BOX_BYTES",
    "step between its elements": "analysis.hopper.map_rules:MAX_STEP",
    "bytes that a tile spans": "analysis.hopper.descriptors:FIELD_LIMIT_BYTES",
    "blocks in a cluster": "sim.launch:MAX_CLUSTER_BLOCKS",
    "seconds of CPU time, unless `--seconds` is given": "cli.check.options:DEFAULT_SECONDS",
    "characters of one argument": "cli.check.values:MAX_ARGUMENT_CHARACTERS",
}


def test_the_stated_limits_are_those_in_the_code():
    text = (DOCS_DIR / "limits.md").read_text("utf-8")
    stated = {}
    for what, power, digits in re.findall(r"\| ([^|]+) \| (2\^)?([\d,]+) \|\n", text):
        number = int(digits.replace(",", ""))
        stated[what] = 2**number if power else number
    assert stated == {what: pkgutil.resolve_name(f"labkit.{name}") for what, name in LIMITS.items()}
