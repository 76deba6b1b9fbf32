import numpy as np
import pytest
import torch

from goexplore.agents.belief import BELIEF_SIZE, BeliefFilter, first_beliefs, update
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.spaces import Observation
from goexplore.agents.sparse import FRAME_BYTES, LEG, PHASE, PHASES


def test_the_phase_moves_on_and_wraps_and_only_strong_evidence_changes_the_leg():
    beliefs, evidence = np.zeros((2, 2, BELIEF_SIZE))
    beliefs[:, : PHASES - 1], beliefs[:, PHASES + 4] = -2, 4
    evidence[:, [5, 6]], evidence[:, PHASES + 5] = (1, -500), (3.9, 4.1)
    after = update(beliefs, evidence)
    assert after[0, [0, 1, 5, 6]].tolist() == [0, -2, -1, -80]
    assert after[:, PHASES + 4 : PHASES + 6].tolist() == [[4, 0], [0, 4]]


def test_an_episode_begins_in_the_first_leg_although_its_screen_is_likelier_in_another():
    evidence = np.zeros((1, BELIEF_SIZE))
    evidence[0, PHASES + 1] = 3
    assert update(first_beliefs(1), evidence)[0, PHASES:].argmax() == 0


def frames_at(phases, legs):
    """A lamp is lit for half of the clock's period, and one feature gives the leg."""
    frames = np.zeros((len(phases), FRAME_BYTES), np.uint8)
    frames[:, 0], frames[:, 1], frames[:, PHASE], frames[:, LEG] = 1 + (phases < 32), 1 << legs, phases, legs
    return frames


@pytest.mark.parametrize("remembers", [True, False])
def test_a_lamp_gives_the_phase_over_time_and_not_at_a_glance(remembers, seed):
    torch.manual_seed(seed)
    belief, rng = BeliefFilter(), np.random.default_rng(seed)
    optimizer = Optimizer(belief, 1e-2)
    for _ in range(500):
        optimizer.step(belief.loss(frames_at(rng.integers(PHASES, size=128), rng.integers(3, size=128))))

    state, starts = None, np.arange(PHASES)
    for step in range(2 * PHASES + 1):
        true = frames_at((starts + step) % PHASES, (starts + step // 50) % 3)
        shown = true * (np.arange(FRAME_BYTES) < PHASE)
        with torch.no_grad():
            filled, state = belief.fill(Observation(shown[:, None], None, state=state if remembers else None))
    right = (filled.frames[:, 0] == true).mean(axis=0)
    assert right[LEG] == 1
    assert right[PHASE] > 0.9 if remembers else right[PHASE] < 0.2
