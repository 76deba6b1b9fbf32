"""Uses goexplore in a real Jupyter kernel. `.ci/check-package` runs this on an installed wheel."""

from pathlib import Path

from jupyter_client.manager import KernelManager

MODULE = """
import gymnasium

def make_env():
    return gymnasium.make("FrozenLake-v1", is_slippery=False)
"""
CELLS = [
    "import goexplore, gymnasium, my_env; assert 'site-packages' in goexplore.__file__",
    "first = goexplore.run(my_env.make_env, until='score=1', workers=1, progress=True)",
    """
class Steps(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(5), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.x = 0
        return 0, {}

    def step(self, action):
        self.x += int(action)
        return self.x, float(self.x == 4), self.x == 4, False, {}
""",
    "runs = [goexplore.run(Steps, cells=lambda state: {'x': state.env.x}, seed=n, until='score=1') for n in range(2)]",
    "job = goexplore.robustify(*runs, frames=500, workers=1, settings={'num_envs': 2})",
    "assert len(goexplore.inspect(job)['demonstrations']) == 2",
    "assert goexplore.evaluate(job, episodes=1, workers=0)['mean'] == goexplore.inspect(first)['best_score'] == 1",
]

if __name__ == "__main__":
    Path("my_env.py").write_text(MODULE)
    kernel = KernelManager(transport="ipc")
    kernel.start_kernel()
    client = kernel.client()
    try:
        client.wait_for_ready(timeout=120)
        for cell in CELLS:
            reply = client.execute_interactive(cell, timeout=300)["content"]
            assert reply["status"] == "ok", cell
    finally:
        client.stop_channels()
        kernel.shutdown_kernel()
