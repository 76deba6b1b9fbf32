"""Default cells depend on the actions since the reset, and on nothing else."""

import pytest

import goexplore
from goexplore.envs.gym import GymSimulator
from goexplore.envs.instance import close_all
from goexplore.envs.spec import EnvSpec

pytestmark = pytest.mark.usefixtures("workers_in_process")

# Every place looks alike, so that state cells are needed. Random play never reaches the far end.
DARK = """
    class make(Maze):
        made = 0

        def __init__(self):
            make.made += 1
            {init}

        def reset(self, **options):
            {reset}
            return super().reset(**options)

        def step(self, action):
            {step}
            return 0, *super().step(action)[1:]
"""
FAR = "if self.x == 29: "
LEFT_OUT = {
    "a note of the last place": ("self.note = -1", "pass", "self.note = self.x"),
    "a count of episodes": ("self.note = 0", "self.note += 1", "pass"),
    "a count of wins": ("self.note = 0", "pass", FAR + "self.note += 1"),
    "a record": ("self.note = self.x = 0", "self.note = max(self.note, self.x // 29)", "pass"),
    "a set that is never cleared": ("self.note = set()", "len(self.note)", FAR + "self.note.add(1)"),
    "the instance's number": ("self.number = make.made", "self.note = self.number", "pass"),
    "the process's id": ("pass", "self.note = os.getpid()", "pass"),
    "a hash of text": ("pass", "self.note = 0", "self.note = hash(f'at {self.x} {action} {self.steps % 7}')"),
    "the order of a set": ("pass", "self.note = list({'a', 'b', 'c'})", "pass"),
    "an object that cannot be read": (
        "self.note = type('Off', (), {'__getattribute__': lambda *_: 1 / 0})()",
        "pass",
        "pass",
    ),
}
KEPT = {
    "a flag": ("pass", "self.note = False", FAR + "self.note = True"),
    "a set that is cleared": ("self.note = set()", "self.note.clear()", FAR + "self.note.add(1)"),
    "an array that is refilled": ("self.note = np.zeros(1, int)", "self.note[:] = 0", FAR + "self.note[0] = 1"),
}


def dark(source, init, reset, step):
    return f"{source(DARK.format(init=init, reset=reset, step=step))}:make"


@pytest.mark.parametrize("kind", LEFT_OUT | KEPT)
def test_only_what_a_reset_renews_is_part_of_a_cell(kind, source, tmp_path):
    run = goexplore.run(dark(source, *(LEFT_OUT | KEPT)[kind]), out=tmp_path / "run", frames=1)
    assert set(goexplore.inspect(run)["settings"]["attributes"].split(",")) == (
        {"x", "note"} if kind in KEPT else {"x"}
    )


def test_instances_are_told_apart_while_another_environment_is_in_use(source, tmp_path):
    """Unused ones cannot be closed then, and so are used again."""
    in_use = GymSimulator(EnvSpec.of("CartPole-v1"))
    run = goexplore.run(dark(source, *LEFT_OUT["the instance's number"]), out=tmp_path / "run", frames=1)
    assert goexplore.inspect(run)["settings"]["attributes"] == "x"
    assert in_use.instance.owners


def test_a_first_cell_that_does_not_recur_is_refused_before_there_is_a_run(source, refusal, tmp_path):
    close_all()  # While an earlier test's environment is in use, instances are reused, with the numbers of restores.
    env = dark(source, *LEFT_OUT["the instance's number"])
    message = refusal("run", env, "--set", "attributes=x,note", "--frames", 1, "--out", tmp_path / "run")
    assert "differs between instances" in message and "edited" not in message and not (tmp_path / "run").exists()
    assert goexplore.check(env, settings={"attributes": "x,note"})["problem"] in message


def test_a_buffer_that_holds_the_observations_clock_is_no_part_of_a_cell(source, tmp_path):
    """Only one action in three takes time, so the buffer changes too seldom to be known for a record by itself."""
    text = """
        class make(Maze):
            observation_space = spaces.Box(0, 1000, (1,), int)

            def reset(self, **options):
                super().reset(**options)
                self.buffer = np.zeros(40, int)
                return self.buffer[:1].copy(), {}

            def step(self, action):
                self.buffer[0] += action == 0
                return self.buffer[:1].copy(), *super().step(action)[1:]
    """
    run = goexplore.run(f"{source(text)}:make", out=tmp_path / "run", frames=1)
    assert goexplore.inspect(run)["settings"]["attributes"] == "x"
