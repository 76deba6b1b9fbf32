"""What is done to the demonstrations before training: they are shortened, and a game's are probed."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import pairwise
from typing import cast

import numpy as np

from archive.trajectories import Actions
from goexplore import jobs
from goexplore.cells.ram import find_position
from goexplore.envs.checks import SEEDS_COMPARED
from goexplore.envs.simulator import Simulator, make_simulator
from goexplore.playback import RESET, play, play_all
from goexplore.policies.success import Ending, SuccessRule
from goexplore.training.trainer import UNTRAINED
from goexplore.units import format_score
from goexplore.workers.pool import Workers, open_pool
from robustify.aim import Aim
from robustify.demo import Demo, Shortcut
from robustify.demos.probes import TIMER_PROBES, find_equal_actions, find_player_and_clock, find_timers
from robustify.demos.worker import DemoWorker
from robustify.setup import Setup, ShortcutSearch, StoredDemo

_SHORTENING_SHARE = 0.1  # of a limit on frames, at most
_LEAST_FRAMES_A_STEP = 50  # With fewer, the search for a shortcut never reaches the end.
_SHORTEST_SEGMENT = 20  # steps. A shorter one has little to save.
_STEPS_PROBED_A_TASK = 40


def is_lucky(simulator: Simulator, seed: int, actions: Actions, par: Ending) -> bool:
    """The actions mostly fall short of their own ending, once the environment's chance goes another way."""
    aim = Aim(SuccessRule(), par)
    wins = 0
    for chance in range(1, SEEDS_COMPARED + 1):
        simulator.reset(seed)
        simulator.reseed(seed + chance)
        score = play_all(simulator, actions, obey_masks=True)
        wins += aim.is_reached(par._replace(score=score, terminated=simulator.has_terminated, is_whole=True))
    return 2 * wins < SEEDS_COMPARED


class Preparation(jobs.Job):
    """It changes the setup in small steps, and can be saved after any. `demos` is set once there are none left.

    A game's demonstration is shortened from each win to the next. Any other has its loops cut out as a whole.
    """

    def __init__(self, context: jobs.Context, setup: Setup) -> None:
        self._context = context
        self._setup = setup
        self._findings = setup.findings
        self._has_segments = setup.env_spec.traits.pays_in_points
        self._simulator = make_simulator(setup.env_spec)
        self._starts = cache(self._find_starts)
        self._doing = "Preparing"
        self._steps = self._all_steps()
        context.callback(self._steps.close)
        self.demos: list[Demo] | None = None

    def advance(self) -> None:
        self._doing = next(self._steps, self._doing)

    def status(self) -> jobs.Status:
        counters = self._context.record.counters
        return jobs.Status({"frames": self._findings.frames, "success": counters["success"]}, details=[self._doing])

    def save(self) -> None:
        setup = self._setup
        self._context.commit(setup.put_demos, setup.counters(), settings=setup.settings.model_dump())

    def finish(self) -> None:
        if not self._setup.spec.is_trained:
            self._context.observer.warn(UNTRAINED)

    def _all_steps(self) -> Generator[str, None, None]:
        """Yields what it is doing."""
        setup = self._setup
        findings = self._findings
        if not findings.is_shortened and findings.searches is None:
            self._find_player()
            self._plan_searches()
            yield "Preparing"
        with ExitStack() as stack:
            start = partial(open_pool, partial(DemoWorker, setup), self._context.workers, setup.settings.worker_timeout)
            pool = cache(lambda: stack.enter_context(start()))
            if not findings.is_shortened:
                yield from self._shorten(pool()) if findings.searches else ()
                self._judge_luck()
                findings.is_shortened = True
            demos = setup.record_demos()
            if setup.env_spec.rom and setup.settings.imitation_weight:
                yield from self._probe(demos, pool)
        findings.is_complete = True
        self.demos = demos

    def _find_player(self) -> None:
        """In RAM, if nothing else marks progress, and on the screen, if the policy sees sparse features."""
        setup = self._setup
        settings = self._setup.settings
        longest = max((each for each, _ in setup.demos), key=lambda each: len(each.actions))
        if settings.find_player and setup.progress_cells() is None:
            setup.position, self._findings.frames = find_position(
                longest.env_spec, longest.actions, settings.stage_steps
            )
        if settings.encoder == "sparse" and not settings.is_paper:
            player, clock, frames = find_player_and_clock(longest, settings.max_pool)
            preprocessor = setup.spec.preprocessor
            if preprocessor.player is None and preprocessor.dot is None:  # A pretrained policy keeps its own.
                preprocessor = preprocessor.but(player=player.sprite, dot=player.dot)
                setup.spec = setup.spec.model_copy(update={"preprocessor": preprocessor})
            self._findings.clock = clock if setup.spec.is_privileged else None
            self._findings.frames += frames

    def _plan_searches(self) -> None:
        setup = self._setup
        given = [each for each, _ in setup.demos]
        affordable = self._context.limits.get("frames", math.inf) * _SHORTENING_SHARE
        frames_a_step = int(min(setup.settings.shortening, affordable / sum(len(each.actions) for each in given)))
        searches = []
        for number, demo in enumerate(given):
            length = len(demo.actions)
            self._context.observer.say(f"{demo.source} scores {format_score(demo.score)} in {length:,} steps.")
            spans = []
            if not self._has_segments and frames_a_step:
                spans = [(0, length)]
            elif frames_a_step >= _LEAST_FRAMES_A_STEP and setup.progress_cells() is not None:
                segments = pairwise(self._starts(number))
                spans = [(first, last) for first, last in segments if last - first >= _SHORTEST_SEGMENT]
                self._findings.frames += setup.env_spec.traits.frames_a_step * length
            for first, last in spans:
                budget = frames_a_step * (last - first)
                searches.append(ShortcutSearch(demo=number, first=first, last=last, budget=budget))
        self._findings.searches = sorted(searches, key=lambda search: -search.budget)

    def _find_starts(self, number: int) -> dict[int, bytes]:
        """The snapshots at a demonstration's start and after each of its wins, by step."""
        simulator = self._simulator
        simulator.reset()
        starts = {0: simulator.snapshot()}
        for step, played in enumerate(play(simulator, self._setup.demos[number].demonstration.actions), start=1):
            if played.reward > 0:
                starts[step] = simulator.snapshot()
        return starts

    def _shorten(self, pool: Workers) -> Iterator[str]:
        """A search stays with one worker. After a pause it begins again from the best that it had found."""
        searches = self._findings.searches or []
        busy: dict[int, ShortcutSearch] = {}
        self._context.observer.say("Looking for a shorter way.")
        while searches:
            waiting = (search for search in searches if search not in busy.values())
            busy |= zip([worker for worker in range(pool.size) if worker not in busy], waiting, strict=False)
            tasks = {worker: pool.submit("shorten", *self._request(busy[worker]), worker=worker) for worker in busy}
            for worker, task in tasks.items():
                actions, has_ended, frames = pool.result(task)
                self._keep(busy[worker], actions)
                busy[worker].frames += frames
                self._findings.frames += frames
                if has_ended:
                    searches.remove(busy.pop(worker))
            yield f"Shortening: {len(searches):,} segments to go"

    def _request(self, search: ShortcutSearch) -> tuple[ShortcutSearch, int, bytes, Actions]:
        demo, shortcuts = self._setup.demos[search.demo]
        best = next((each.actions for each in shortcuts if each.first == search.first), None)
        start = self._starts(search.demo)[search.first] if self._has_segments else RESET
        return search, demo.seed, start, best or demo.actions[search.first : search.last]

    def _keep(self, search: ShortcutSearch, actions: Actions) -> None:
        """Every shortcut starts from the demonstration's own state. A cut loop changes the demonstration itself."""
        demo, shortcuts = self._setup.demos[search.demo]
        if not self._has_segments and len(actions) < len(demo.actions):
            self._simulator.reset(demo.seed)
            demo = demo._replace(actions=actions, score=play_all(self._simulator, actions))
        elif self._has_segments and len(actions) < search.last - search.first:
            others = [each for each in shortcuts if each.first != search.first]
            shortcuts = sorted([*others, Shortcut(search.first, search.last, cast(bytes, actions))])
        self._setup.demos[search.demo] = StoredDemo(demo, shortcuts)

    def _judge_luck(self) -> None:
        """Whether the demonstrations are worth imitating. The paper always imitates them."""
        setup = self._setup
        simulator = self._simulator
        say = self._context.observer.say
        saved = sum(last - first - len(way) for _, shortcuts in setup.demos for first, last, way in shortcuts)
        say(f"Training follows {sum(len(each.actions) for each, _ in setup.demos) - saved:,} steps.")
        if not setup.env_spec.traits.seed_matters or setup.settings.is_paper:
            return
        best = max((each for each, _ in setup.demos), key=lambda each: each.score)
        simulator.frames = 0
        simulator.reset(best.seed)
        par = Ending(play_all(simulator, best.actions), len(best.actions), 0, simulator.has_terminated, True)
        if is_lucky(simulator, best.seed, best.actions, par):
            say("The score is owed to luck, so those steps give episodes their starts but are not imitated.")
            unguided = {"imitation_weight": 0, "warm_up": 0, "progress_reward": 0}
            setup.settings = setup.settings.model_copy(update=unguided)
        self._findings.frames += simulator.frames

    def _probe(self, demos: Sequence[Demo], pool: Callable[[], Workers]) -> Iterator[str]:
        findings = self._findings
        settings = self._setup.settings
        steps = [step for demo in demos for step in zip(demo.snapshots.values(), demo.actions.tolist(), strict=False)]
        if findings.timers is None and settings.timing_blind and settings.obs == "ram":
            drawn = [steps[at][0] for at in np.random.default_rng(0).integers(len(steps), size=TIMER_PROBES)]
            findings.timers, frames = pool().result(pool().submit("probe", find_timers, drawn))
            findings.frames += frames
        while not settings.is_paper and (left := steps[len(findings.equal_actions) :]):
            firsts = range(0, len(left), _STEPS_PROBED_A_TASK)[: pool().size]
            for task in [pool().submit("probe", find_equal_actions, left[at:][:_STEPS_PROBED_A_TASK]) for at in firsts]:
                masks, frames = pool().result(task)
                findings.equal_actions += masks
                findings.frames += frames
            yield f"Probing: {len(findings.equal_actions):,} of {len(steps):,} steps"
