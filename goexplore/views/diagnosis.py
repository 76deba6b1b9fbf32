"""Signs that a job is going badly, each with what to change. The terminal and the report both show them."""

from collections.abc import Iterator, Sequence
from statistics import pstdev
from typing import NamedTuple

from archive.reader import SCORE_CURVE, Reader
from goexplore.agents.settings import Design
from goexplore.cells.catalogue import OBSERVING
from goexplore.envs.observations import Part, automatic_bins
from goexplore.envs.traits import traits_of
from goexplore.units import format_count, format_score
from goexplore.views.commands import JobCommands
from goexplore.views.history import TRAINING_MEAN, StageHistory, read_curve, read_stages
from goexplore.views.tables import counted

_COARSE_CELLS = 500  # Cells are too coarse if there are at most so many,
_COARSE_RETURNS = 30  # and each has been returned to so often on average.
_FINE_CELLS = 1000  # They are too fine if there are at least so many,
_FINE_SHARE = 0.2  # and this share of recent steps found a new one.
_BARREN_ROLLOUTS = 200  # A search is stuck after so many rollouts without a new cell, if they are half of the run.
_STALLED_EPISODES = 1000  # A stage has stalled after the steps of so many episodes without a gain,
_STALLED_SHARE = 0.25  # if they are this share of the training.
_MOST_STAGES_NAMED = 8
_LEAST_STEPS = 20_000  # No training is judged before it has had so many.
_FIRST_EPISODES = 30  # Their mean is where a policy began.
_NOISE = 2  # A rise counts once it exceeds so many deviations of the curve's later half.
_RANGES = {"bins": (2, 10_000), "cell_fraction": (0, 1), "width": (1, 160), "height": (1, 210), "levels": (2, 256)}
_COUNT_CELLS = "SELECT count(*), max(found_at), count(*) FILTER (WHERE 2 * found_at >= {frames}) FROM cells"


class Caution(NamedTuple):
    title: str
    evidence: str
    remedy: str  # `Backticks` mark code. It never holds a user's text.
    command: str

    def __str__(self) -> str:
        return f"{self.title}. {self.evidence} {self.remedy}\n    {self.command}"


def find_cautions(commands: JobCommands) -> list[Caution]:
    diagnose = {"explore": _of_search, "robustify": _of_curriculum}.get(commands.reader.job.kind, _of_training)
    return list(diagnose(commands))


def is_gaining(reader: Reader) -> bool:
    """Whether a search's best score has risen in the later half of its frames."""
    curve = read_curve(reader, SCORE_CURVE)
    earlier = [score for frames, score in curve if 2 * frames <= reader.job.counters["frames"]]
    return bool(curve) and (not earlier or curve[-1][1] > earlier[-1])


def _of_search(commands: JobCommands) -> Iterator[Caution]:
    job = commands.reader.job
    frames = job.counters["frames"]
    rollouts = job.counters["rollouts"]
    [(cells, last_found_at, found_lately)] = commands.reader.query(_COUNT_CELLS.format(frames=int(frames)))[1]
    parts = [Part(**part) for part in job.counters["parts"]] if job.settings["cells"] in OBSERVING else []
    knobs = _knobs_of_cells(commands.reader, parts)
    is_exact = parts and not knobs  # Every observation is a cell of its own.
    if cells <= _COARSE_CELLS and rollouts >= _COARSE_RETURNS * cells and not is_exact:
        yield Caution(
            "The cells may be too coarse",
            f"{rollouts:,} rollouts have found only {counted(cells, 'cell')}. Unless the "
            "environment has no more states, different places are sharing a cell, and progress within it is lost.",
            *_to_change_cells(commands, knobs, 2, "one more feature, such as an item held, or finer positions"),
        )
    recent_steps = frames / 2 / traits_of(job.env).frames_a_step
    if frames and cells >= _FINE_CELLS and found_lately >= _FINE_SHARE * recent_steps:
        yield Caution(
            "The cells may be too fine",
            f"In the later half of the run, {min(found_lately / recent_steps, 1):.0%} of steps found a new cell. "
            "That can be so at first. If it lasts, the search spreads over more cells than it can return to, "
            "and does not go deeper.",
            *_to_change_cells(commands, knobs, 0.5, "coarser features, and none that follows a clock or an enemy"),
        )
    barren_frames = frames - last_found_at
    if barren_frames > frames / 2 and rollouts * barren_frames / frames >= _BARREN_ROLLOUTS:
        longer = 2 * job.settings["rollout_steps"]
        yield Caution(
            "No new cell for a long time",
            f"The last was found at frame {last_found_at:,}, and {format_count(barren_frames)} frames have passed "
            f"since: {barren_frames / frames:.0%} of the run. Either all has been found, or the search is stuck.",
            "Finer cells can help, if the way on needs something that these cannot tell apart. "
            f"To look further from each cell, go on from this archive with `--set rollout_steps={longer}`:",
            commands.to_go_on({"rollout_steps": longer}),
        )


def _knobs_of_cells(reader: Reader, parts: Sequence[Part]) -> dict[str, float]:
    """The settings that decide how fine the cells are, with their values."""
    settings = reader.job.settings
    is_downscaled = reader.job.counters["resolution"]
    knobs = {}
    if any(part.is_binned(settings["bins"]) for part in parts):
        knobs["bins"] = settings["bins"] or automatic_bins(parts)
    if is_downscaled and settings["retune"]:
        knobs["cell_fraction"] = settings["cell_fraction"]
    elif is_downscaled or any(part.kind == "image" for part in parts):
        knobs |= {name: settings[name] for name in ("width", "height", "levels")}
    return knobs


def _to_change_cells(commands: JobCommands, knobs: dict[str, float], factor: float, advice: str) -> tuple[str, str]:
    """A remedy and its command. The advice is for a cell function, which is needed if no setting can go further."""
    changes = {}
    for name, value in knobs.items():
        least, most = _RANGES[name]
        wanted = min(max(type(value)(factor * value), least), most)
        if wanted != value:
            changes[name] = wanted
    if changes:
        flags = " ".join(f"--set {name}={value:g}" for name, value in changes.items())
        return f"Go on from this archive with `{flags}`:", commands.to_go_on(changes)
    return f"Give `--cells FILE.py:NAME` a function with {advice}:", commands.to_go_on({"cells": "FILE.py:NAME"})


def _of_training(commands: JobCommands) -> Iterator[Caution]:
    reader = commands.reader
    job = reader.job
    frames = job.counters["frames"]
    counts = read_curve(reader, "SELECT frames, value FROM measures WHERE name = 'score/episodes'")
    began_at = next((at for at, episodes in counts if episodes >= _FIRST_EPISODES), frames)
    if frames < max(_LEAST_STEPS * traits_of(job.env).frames_a_step, 2 * began_at):
        return
    curve = [(at, mean) for at, mean in read_curve(reader, TRAINING_MEAN) if at >= began_at]
    later = [mean for at, mean in curve if 2 * at >= frames]
    if not later or later[-1] - curve[0][1] > _NOISE * pstdev(later):
        return
    evidence = (
        f"The mean score of its training episodes was {format_score(curve[0][1])} at first, "
        f"and is {format_score(later[-1])} after {format_count(frames)} frames."
    )
    yield Caution("The policy is not improving", evidence, *_to_improve(commands, is_flat=not pstdev(later)))


def _to_improve(commands: JobCommands, is_flat: bool) -> tuple[str, str]:
    """A remedy and its command. The score is flat if every episode has the same one."""
    reader = commands.reader
    job = reader.job
    if is_flat and job.kind == "train":
        return "Its play may never meet a reward to learn from. A search can find one:", commands.other_job("solve")
    if is_flat and not reader.query("SELECT 1 FROM layouts WHERE solved = 1 LIMIT 1")[1]:
        remedy = "No search has found a better episode, so the cells may not suit the task. A search alone will tell:"
        return remedy, commands.other_job("run")
    if Design.model_validate({"agent": job.settings["agent"]}).learner == "ppo" and not job.settings.get("memory"):
        remedy = "It may only need more frames. If one observation does not show all that matters, give it a memory:"
        return remedy, commands.to_repeat({"memory": True})
    return "It may need more frames:", commands.on_folder("resume", "--frames", 4 * job.counters["frames"])


def _of_curriculum(commands: JobCommands) -> Iterator[Caution]:
    job = commands.reader.job
    settings = job.settings
    stalled = []
    for saves in read_stages(commands.reader):
        # An episode from a start point lasts a window or more.
        least_frames = _STALLED_EPISODES * settings["window"] * traits_of(job.env).frames_a_step
        wait = _frames_without_gain(saves, settings["move_threshold"])
        if wait >= max(least_frames, _STALLED_SHARE * job.counters["frames"]):
            stalled.append((saves[0].stage, min(save.start for save in saves), wait))
    if not stalled:
        return
    (number, start, wait), *others = stalled
    evidence = (
        f"Stage {number} has got no further back than step {start:,} for {format_count(wait)} frames, "
        "as too few of its episodes succeed."
    )
    if others:
        named = ", ".join(str(other) for other, *_ in others[:_MOST_STAGES_NAMED])
        evidence += f" Also stalled: {named}{' and more' * (len(others) > _MOST_STAGES_NAMED)}."
    yield Caution(
        "The curriculum has stalled",
        evidence,
        f"Train again with `--set spare_steps={3 * settings['spare_steps'] or 40}` if episodes run out of time, or "
        f"with `--set imitation_weight={3 * settings['imitation_weight'] or 0.1:g}` if they stray from the "
        "demonstration. To see which, watch some:",
        commands.on_folder("replay", "--stage", number, "-o", "stall.mp4"),
    )


def _frames_without_gain(saves: StageHistory, threshold: float) -> int:
    """Since its start point was furthest back for the first time, or was home with enough successes."""
    since = min(saves, key=lambda save: save.start).frames
    for save in saves:
        if save.success_rate is None or (save.start == save.first and save.success_rate >= threshold):
            since = max(since, save.frames)
    return int(saves[-1].frames - since)
