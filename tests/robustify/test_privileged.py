from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import MaxAndSkipObservation

import goexplore
from goexplore.agents.sparse import LARGEST_DOT, LEG, PHASE, PHASES, locate, reduce_screen
from goexplore.cells.montezuma_revenge import CLOCK, X
from goexplore.demonstrations import Demonstration, read, write
from goexplore.envs.atari import Atari
from goexplore.policies.env import PolicyEnv
from goexplore.policies.evaluation import Evaluator
from robustify.demos.probes import find_player_and_clock
from robustify.privileged import Clock, find_clocks, number_legs
from robustify.setup import Findings
from tests.robustify.setups import env_of, setup_of
from tests.robustify.test_preparation import WANDERING, stored

pytestmark = pytest.mark.usefixtures("workers_in_process")

NOOP, RIGHT = 0, 3


def test_a_clock_moves_by_one_a_frame_either_way_and_may_wrap():
    steps = np.arange(100)
    rams = np.stack([steps, 0 * steps, 9 - 4 * steps, 4 * (steps // 2), 4 * steps % 60], axis=1).astype(np.uint8)
    assert find_clocks(rams) == [Clock(byte=2, direction=-1)]
    assert find_clocks(rams[:, :2]) == []


@pytest.mark.parametrize(("name", "clock"), [("pitfall", (83, 1)), ("venture", (93, -1))])
def test_a_clock_that_has_been_set_runs_on_from_there(name, clock):
    game, clock = Atari(name), Clock(byte=clock[0], direction=clock[1])
    for _ in range(100):
        game.step(RIGHT)
    clock.set_phase(game, 62)
    assert [(game.step(NOOP), clock.phase(game))[1] for _ in range(3)] == [63, 0, 1]


def test_short_segments_stay_in_the_leg_before_them():
    assert number_legs([5, 80, 3, 15, 16, 200], first=254) == [254, 255, 255, 255, 0, 1]


def test_montezumas_player_and_clock_are_found_without_knowing_the_game():
    player, clock, _ = find_player_and_clock(read(WANDERING))
    game, gaps = Atari("montezuma_revenge"), set()
    for _ in range(4):
        game.step(RIGHT)
        gaps.add(locate(reduce_screen(game.rgb), player.sprite)[0] - game.ram[X])
    assert player.dot is None
    assert clock == Clock(byte=CLOCK, direction=1)
    assert max(gaps) - min(gaps) <= 1


def test_of_two_clocks_that_keep_the_same_time_the_one_that_moves_pitfalls_pits_is_taken():
    demo = read(WANDERING.with_name("pitfall_seven_treasures.json"))
    _, clock, _ = find_player_and_clock(demo._replace(actions=demo.actions[:1200]))
    assert clock == Clock(byte=83, direction=1)  # 82 only counts towards the screen saver


def test_ventures_dot_is_found_though_the_walls_and_the_lives_have_its_colour():
    demo = read(WANDERING.with_name("venture.json"))
    player, _, _ = find_player_and_clock(demo._replace(actions=demo.actions[:200]))
    game, columns = Atari("venture"), []
    for action in [NOOP] * 40 + [RIGHT] * 5:
        game.step(action)
        columns.append(locate(reduce_screen(game.rgb), player.dot, LARGEST_DOT))
    assert player.sprite is None  # in a room, it is drawn on the frames that stock Gymnasium skips
    assert np.diff([x for x, _ in columns[-4:]]).tolist() == [1, 1, 1]


def test_a_player_who_shares_its_colour_is_not_found():
    """Freeway's other chicken is as yellow."""
    assert find_player_and_clock(Demonstration("ALE/Freeway-v5", bytes([1] * 110), 2, ""))[0].sprite is None


def test_training_tells_the_true_phase_and_leg_and_meets_every_phase(monkeypatch):
    monkeypatch.setattr("robustify.retries._RETIMED_SHARE", 1)
    setup = setup_of(read(WANDERING), obs="pixels", encoder="sparse")
    clock, spec = Clock(byte=CLOCK, direction=1), setup.spec.model_copy(update={"is_privileged": True})
    setup = replace(setup, spec=spec, findings=Findings(clock=clock))
    key = setup.record_demos()[0].course.route.segments[0].last
    env, [demo] = env_of(setup, start=key - 1)
    assert demo.frames[key - 1 : key + 1, LEG].tolist() == [0, 1]
    assert np.diff(demo.frames[20:24, PHASE]).tolist() == [1, 1, 1]
    phases = set()
    for _ in range(20):
        env.reset()
        assert env.obs.frames[-1, PHASE:].tolist() == [clock.phase(env.simulator), 0]
        phases.add(clock.phase(env.simulator))
    assert len(phases) > 10
    for action in demo.actions[key - 1 : key + 2]:
        env.step(action)
    assert env.obs.frames[-1, PHASE:].tolist() == [clock.phase(env.simulator), 1]


def test_a_policy_estimates_from_stock_screens_what_it_was_told_in_training(tmp_path):
    settings = {"shortening": 0, "imitation_weight": 0, "warm_up": 0, "num_envs": 4, "eval_episodes": 1}
    goexplore.robustify(WANDERING, out=tmp_path, obs="pixels", frames="10k", device="cpu", settings=settings)
    before = goexplore.load_policy(tmp_path, latest=True).network.belief.logits.weight
    goexplore.resume(tmp_path, frames=goexplore.inspect(tmp_path)["frames"] + 1000, device="cpu")
    policy = goexplore.load_policy(tmp_path, latest=True)
    assert (policy.network.belief.logits.weight != before).any()
    assert stored(tmp_path).spec.preprocessor.player == policy.spec.preprocessor.player is not None

    stock = gymnasium.make("ALE/MontezumaRevenge-v5")
    screens = np.stack([stock.reset(seed=0)[0]] * 2)
    _, first = policy.predict(screens)
    assert first.state[0, :PHASES].argmax() == stock.unwrapped.ale.getRAM()[CLOCK] // 4
    _, second = policy.predict(screens, first, episode_start=[False, True])
    assert np.array_equal(second.state[1], first.state[1]) and not np.array_equal(*second.state)

    evaluator = Evaluator(policy.to_bytes(), stall_steps=60)
    assert evaluator.evaluate_together([3, 4]) == [evaluator.evaluate(3), evaluator.evaluate(4)]
    assert not evaluator.env.obs.frames[:, PHASE:].any()


def test_with_max_pool_training_sees_what_gymnasiums_wrapper_shows_and_that_has_ventures_player(tmp_path):
    demo = read(WANDERING.with_name("venture.json"))
    write(demo._replace(actions=demo.actions[:156], score=200), tmp_path / "demo.json")
    settings = {"shortening": 0, "imitation_weight": 0, "warm_up": 0, "num_envs": 2, "eval_episodes": 1}
    settings |= {"max_pool": True, "find_player": False}
    job = goexplore.robustify(
        tmp_path / "demo.json", out=tmp_path / "job", obs="pixels", frames=1, device="cpu", settings=settings
    )
    setup = stored(job)
    seen, [prepared] = setup.spec.preprocessor, setup.record_demos()
    assert None not in (seen.player, seen.dot)

    stock = MaxAndSkipObservation(gymnasium.make(demo.env, frameskip=1, repeat_action_probability=0), skip=4)
    evaluated = PolicyEnv(setup.spec.eval_config.with_noise(False), seen, stock=True)
    frames = prepared.frames.copy()
    frames[:, PHASE:] = 0  # The screen does not show what is privileged.
    assert (seen.frame(stock.reset(seed=0)[0]) == frames[0]).all()
    for action, frame in zip(prepared.actions, frames[1:], strict=True):
        evaluated.play(action)
        assert (seen.frame(stock.step(action)[0]) == frame).all()
        assert (evaluated.obs.frames[-1] == frame).all()

    with pytest.raises(goexplore.GoExploreError, match="other observations"):
        goexplore.robustify(tmp_path / "demo.json", out=tmp_path / "plain", obs="pixels", device="cpu", start_from=job)
    with pytest.raises(goexplore.GoExploreError, match="--obs pixels"):
        goexplore.robustify(tmp_path / "demo.json", out=tmp_path / "ram", settings={"max_pool": True})
