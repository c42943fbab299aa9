import pytest

from labkit.cuda import current_gpu
from tests.sim.learner_cases import CASES, kernel

pytestmark = [pytest.mark.nvrtc, pytest.mark.parametrize("check", CASES)]


def test_the_simulator_gives_the_right_answer_and_no_false_alarm(check):
    def run(*launch, **options):
        assert kernel(check.__name__).simulate(*launch, **options).problems == ()

    check(run)


@pytest.mark.gpu
def test_the_gpu_gives_the_same_answer(check):
    if current_gpu().sm < 80:
        pytest.skip("these kernels need sm_80")
    check(kernel(check.__name__).launch)
