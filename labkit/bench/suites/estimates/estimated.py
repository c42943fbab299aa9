"""The CPU's part: each case's estimate, kept in a file so that the docs build quickly."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from labkit.bench.suite import RECORDED_DIR
from labkit.bench.suites.estimates.case import CASES_DIR, Case
from labkit.cuda.compile.cache import digest
from labkit.errors import LabkitError
from labkit.progress import track

ESTIMATED = RECORDED_DIR / "estimates_predicted.json"
REFUSED = "refused"

_PACKAGE_DIR = Path(__file__).parents[3]
_MODEL_FOLDERS = ("analysis/timing", "cuda/estimator", "sim/sampling")


@dataclass(frozen=True)
class Estimated:
    microseconds: float | None  # None if `estimate` refused the case
    limit: str

    @classmethod
    def of(cls, case: Case) -> "Estimated":
        job = case.job()
        try:
            estimate = case.kernel.estimate(job.grid, job.block, job.args)
        except LabkitError:
            return cls(None, REFUSED)
        return cls(round(1e6 * estimate.seconds, 2), str(estimate.limit))


def inputs_hash() -> str:
    """It changes with the cases, with the model's rules and with the card's constants."""
    folders = [CASES_DIR, *(_PACKAGE_DIR / name for name in _MODEL_FOLDERS)]
    files = [
        path
        for folder in folders
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".py", ".cu", ".json")
    ]
    texts = [path.read_text(encoding="utf-8") for path in (*files, RECORDED_DIR / "card.json")]
    return digest(texts)[:12]


def save_estimates(cases: Sequence[Case], path: Path = ESTIMATED) -> None:
    estimates = {case.name: asdict(Estimated.of(case)) for case in track(cases, "estimating")}
    fields = {"inputs_hash": inputs_hash(), "estimates": estimates}
    path.write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")


def load_estimates(path: Path = ESTIMATED) -> tuple[dict[str, Estimated], str]:
    """The estimates by the names of their cases, and the `inputs_hash` that they were made at."""
    fields = json.loads(path.read_bytes())
    estimates = {name: Estimated(**each) for name, each in fields["estimates"].items()}
    return estimates, fields["inputs_hash"]
