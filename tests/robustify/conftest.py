import pytest
from robustify.setup import Setup

from goexplore.api.sources import trajectory_in
from goexplore.cells.montezuma_revenge import POLICY_INPUTS
from goexplore.demonstrations import Demonstration
from goexplore.policies.policy import PolicySpec
from goexplore.policies.preprocessing import Preprocessor
from robustify.demos.preparation import StoredDemo
from robustify.settings import RobustifySettings


@pytest.fixture(scope="session")
def to_the_key(first_key_run):
    found = trajectory_in(first_key_run)
    spec = PolicySpec(
        env=found.env, senses=Preprocessor(obs="ram", **POLICY_INPUTS), action_count=18, temperature=1, target=1
    )
    return Setup.of(spec, [StoredDemo(found, [])], RobustifySettings())


@pytest.fixture(scope="session")
def two_crossings():
    spec = PolicySpec(env="freeway", senses=Preprocessor(obs="ram"), action_count=3, temperature=1, target=2)
    return Setup.of(spec, [StoredDemo(Demonstration("freeway", bytes([1] * 110), 2, ""), [])], RobustifySettings())
