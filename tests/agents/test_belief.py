import numpy as np
import pytest
import torch

from goexplore.agents.belief import BELIEF_SIZE, BeliefFilter, update
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.spaces import Observation
from goexplore.agents.sparse import FRAME_BYTES, LEG, PHASE, PHASES


def test_the_phase_moves_on_and_wraps_and_only_strong_evidence_changes_the_leg():
    beliefs, evidence = np.zeros((2, 2, BELIEF_SIZE))
    beliefs[:, : PHASES - 1], beliefs[:, PHASES + 4] = -2, 4
    evidence[:, [5, 6, 7]], evidence[:, PHASES + 5] = (-1, -2, -500), (3.9, 4.1)
    beliefs[:, 7] = -99
    after = update(beliefs, evidence)
    assert after[0, [0, 1, 5, 6, 7, 8]].tolist() == pytest.approx([0, -2, -2.01, -3.02, -10, -80])
    assert after[:, PHASES + 4 : PHASES + 6] == pytest.approx(np.array([[3.95, 0], [0, 4]]))
    for _ in range(3):  # weaker evidence changes it if it lasts
        after = update(after, evidence)
    assert after[0, PHASES:].argmax() == 5


def test_an_episode_begins_in_the_first_leg_and_at_the_phases_of_the_openings_that_it_matches():
    belief = BeliefFilter()
    belief.openings[:8, 0], belief.openings[:8, PHASE] = torch.tensor([1, 2, 2, 3, 4, 5, 6, 7]), torch.arange(8)
    frames, evidence = np.zeros((3, FRAME_BYTES), np.uint8), np.zeros((3, BELIEF_SIZE))
    frames[:, 0], evidence[:, PHASES + 1] = (1, 2, 99), 3
    after = update(belief.first(frames), evidence)
    assert [np.flatnonzero(each == 0).tolist() for each in after[:, :PHASES]] == [[0], [1, 2], [*range(PHASES)]]
    assert not after[:, PHASES:].argmax(axis=1).any()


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
