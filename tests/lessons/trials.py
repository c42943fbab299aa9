"""What the tests of the Hopper lessons ask of a kernel's trial."""

from labkit.ops.hopper.trial import hopper_available


def kinds(trial):
    return [problem.kind for problem in trial.problems]


def is_clean(trial):
    return not trial.problems and trial.gpu_agrees == hopper_available()
