from collections import defaultdict

import pytest

from goexplore.envs.instance import findings_on

_FINDINGS = defaultdict(dict)


def _lasting_findings(env_spec):
    """A stock environment never changes, but two of a test's own may share a name."""
    is_stock = env_spec.id.startswith("goexplore/") or env_spec.id in ("Pendulum-v1", "CartPole-v1")
    return _FINDINGS[env_spec.id, repr(env_spec.kwargs)] if is_stock else findings_on(env_spec)


@pytest.fixture(autouse=True)
def quick_start(monkeypatch, workers_in_process):
    """Starting workers and checking each environment anew would take longer than all the rest."""
    for module in ("envs.checks", "envs.determinism", "envs.pace", "policies.history"):
        monkeypatch.setattr(f"goexplore.{module}.findings_on", _lasting_findings)
    monkeypatch.setattr("goexplore.envs.determinism._find_opening", lambda rom: (0, 0))
