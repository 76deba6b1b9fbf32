import pytest

from goexplore.api.sources import trajectory_in
from goexplore.cells.montezuma_revenge import POLICY_SENSES
from goexplore.demonstrations import Demonstration
from goexplore.policies.policy import PolicySpec
from goexplore.policies.senses import Senses
from robustify.lessons import Lesson
from robustify.settings import RobustifySettings
from robustify.setup import Setup


@pytest.fixture(scope="session")
def to_the_key(first_key_run):
    found = trajectory_in(first_key_run)
    spec = PolicySpec(
        env=found.env, senses=Senses(obs="ram", **POLICY_SENSES), action_count=18, temperature=1, target=1
    )
    return Setup.of(spec, [Lesson(found, [])], RobustifySettings())


@pytest.fixture(scope="session")
def two_crossings():
    spec = PolicySpec(env="freeway", senses=Senses(obs="ram"), action_count=3, temperature=1, target=2)
    return Setup.of(spec, [Lesson(Demonstration("freeway", bytes([1] * 110), 2, ""), [])], RobustifySettings())
