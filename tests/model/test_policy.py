import numpy as np
import pytest

from tests.files import TWO_DRUGS
from verilmdp import InputError, from_arrays, read_model, solve


def doors(**options):
    rewards = np.array([[["1/3", 0]], [[0, "1/3"]]])
    return from_arrays([[[1]]], rewards, [1], weights=[0.6, 0.4], rewards_observed=True, **options)


def test_a_run_adapts_to_what_it_sees_and_ends_at_the_horizon():
    policy = solve(read_model(TWO_DRUGS), gap=0).policy
    cured, not_cured = policy.start("ill"), policy.start("ill")
    assert cured.action == "new drug"
    cured.observe("well")
    not_cured.observe("ill", reward=0)
    assert (cured.step, cured.action, not_cured.action) == (2, "new drug", "old drug")
    for _ in range(3):
        assert not cured.done
        cured.observe("well")
    assert cured.done
    with pytest.raises(InputError, match="ended after step 4"):
        cured.observe("well")


@pytest.mark.parametrize(("reward", "action"), [("1/3", "0"), (1 / 3, "0"), (0, "1")])
def test_an_endless_run_follows_the_reward(reward, action):
    run = solve(doors(discount=0.9)).policy.start(0)
    run.observe(0, reward)
    for _ in range(500):
        assert run.action == action
        run.observe(0, "1/3")
    assert not run.done


def test_what_cannot_happen_is_named_and_leaves_the_run_as_it_was():
    with pytest.raises(InputError, match="no context starts in state 'well'"):
        solve(read_model(TWO_DRUGS)).policy.start("well")
    run = solve(doors(horizon=3)).policy.start(0)
    for arguments, message in (
        ((0,), "pass the reward too"),
        ((0, 5), "step 1: .* with reward 5 is impossible"),
        (("elsewhere", 0), "unknown state 'elsewhere'"),
    ):
        with pytest.raises(InputError, match=message):
            run.observe(*arguments)
    assert run.step == 1
