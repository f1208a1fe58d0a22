"""A plan takes the arguments of its job, and the job keeps to it."""

import numpy as np
import pytest

import gramscope

RUN = np.random.default_rng(0).standard_normal((30, 400)).cumsum(0)


@pytest.mark.parametrize(
    ("job", "arguments", "operations"),
    [
        (gramscope.simulate, (30, 400), 30**2 * 400),
        (gramscope.pca, (RUN,), 30**2 * 400),
        (gramscope.pca, (RUN.T,), 30**2 * 400),
        (gramscope.compare, ([RUN, -RUN],), 60**2 * 400),
        (gramscope.kernel, (RUN, "erf"), 30**2 * 400),
        (gramscope.cluster, (RUN, 2), 30**2 * 400),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_job_follows_its_plan(job, arguments, operations):
    plan = gramscope.plan(job, *arguments, precision="double", device="cpu")
    result = job(*arguments, precision="double", device="cpu")
    assert plan.operations == pytest.approx(operations)
    assert (plan.device, plan.precision) == (result.device, result.precision)
    assert plan.product == plan.passes[0].product == result.details["product"] == "float64"
    assert plan.fallback is None
    assert repr(plan).startswith(f"Plan for {plan.work}")


def test_a_plan_does_no_work():
    plan = gramscope.plan(gramscope.simulate, 1500, 175 * 10**9, device="cpu", threads=1)
    assert plan.seconds > 24 * 3600


def test_a_plan_refuses_what_its_job_would():
    with pytest.raises(MemoryError):
        gramscope.plan(gramscope.simulate, 20_000, 30_000, memory=2**20)
    with pytest.raises(ValueError, match="applies to files"):
        gramscope.plan(gramscope.pca, RUN, include="head")
    with pytest.raises(TypeError, match="colour"):
        gramscope.plan(gramscope.pca, RUN, colour=1)
    with pytest.raises(ValueError, match=r"gramscope\.pca"):
        gramscope.plan("pca", RUN)
