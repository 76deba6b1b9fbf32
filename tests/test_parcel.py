"""What is sent to a cluster, and what its nodes must have."""

import importlib
import sys

import gymnasium
import pytest

from archive import credentials
from goexplore import registry
from goexplore.envs.spec import EnvSpec
from goexplore.workers.cluster.parcel import Parcel

FILES = {
    "parcel_lake.py": """
import gymnasium, cv2
from parcel_parts import sizes

def make():
    import parcel_late
    return gymnasium.make("FrozenLake-v1")

if __name__ == "__main__":
    import parcel_login
""",
    "parcel_parts/__init__.py": "",
    "parcel_parts/sizes.py": "from . import units",
    "parcel_parts/units.py": "",
    "parcel_parts/login.py": "PASSWORD = 'hunter2'",
    "parcel_late.py": "",
    "parcel_login.py": "PASSWORD = 'hunter2'",
}


@pytest.mark.parametrize("given", ["file", "module", "function"])
def test_only_what_the_environment_imports_is_sent(given, tmp_path, monkeypatch):
    (tmp_path / "parcel_parts").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    for name in [name for name in sys.modules if name.startswith("parcel_")]:
        del sys.modules[name]
    monkeypatch.syspath_prepend(tmp_path)
    lake, *_ = map(importlib.import_module, ["parcel_lake", "parcel_login", "parcel_parts.login"])
    registry.share(lambda: "hunter2")  # of an earlier job
    credentials.conceal({"password": "hunter2"})
    names = {"file": f"{tmp_path}/parcel_lake.py:make", "module": "parcel_lake:make", "function": lambda: lake.make()}
    with registry.trusting(True):
        env_spec = EnvSpec.of(names[given])
        parcel = Parcel([env_spec.id], [env_spec])
        assert b"hunter2" not in parcel.pack(dict)
    sent = {source.path for source in parcel.sources.values()}
    assert sent == {str(tmp_path / name) for name in FILES if "login" not in name}
    assert any(package.startswith("opencv") for package in parcel.packages)


def test_the_environments_own_secrets_are_sent(monkeypatch):
    env_spec = EnvSpec.of(lambda password: gymnasium.make("FrozenLake-v1"), {"password": "sesame"})
    assert "sesame" not in repr(env_spec)
    monkeypatch.setattr(credentials, "known", {})  # as in a later command, which finds them in the user's home
    assert b"sesame" in Parcel([], [env_spec]).pack(dict)


@pytest.mark.parametrize(("env", "package"), [("MiniGrid-Empty-5x5-v0", "minigrid"), ("Hopper-v5", "mujoco")])
def test_the_packages_behind_an_installed_environment_are_compared(env, package):
    env_spec = EnvSpec.of(env)
    parcel = Parcel([env_spec.id], [env_spec])
    assert (package in parcel.packages, "torch" in parcel.packages, parcel.sources) == (True, False, {})
