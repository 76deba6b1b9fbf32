"""Signs that a job is going badly, each with what to change."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archive.reader import JobRecord, Reader
from goexplore.cells.catalogue import OBSERVING
from goexplore.cells.downscale import Resolution
from goexplore.envs.observations import Part, automatic_bins
from goexplore.envs.spec import EnvSpec
from goexplore.units import format_count
from goexplore.views.report.commands import Commands
from goexplore.views.report.curves import StageHistory
from goexplore.views.report.page import counted

_COARSE_CELLS, _COARSE_RETURNS = 500, 30  # at most so many cells, each returned to so often on average
_FINE_CELLS, _FINE_SHARE = 1000, 0.2  # at least so many cells, and a new one at this share of recent steps
_BARREN_ROLLOUTS, _BARREN_SHARE = 200, 0.5  # at least so many rollouts without a new cell, and this share of the run
_STALLED_SHARE = 0.25  # of the training
_MOST_STAGES_NAMED = 8
_RANGES = {"bins": (2, 10_000), "cell_fraction": (0, 1), "width": (1, 160), "height": (1, 210), "levels": (2, 256)}


class Caution(NamedTuple):
    title: str
    evidence: str
    remedy: str  # `backticks` mark code. It never holds a user's text.
    command: str


def of_search(reader: Reader, commands: Commands) -> Iterator[Caution]:
    job = reader.job
    frames, rollouts = job.counters["frames"], job.counters["rollouts"]
    [found] = reader.rows(
        "SELECT count(*) AS cells, max(found_at) AS last, "
        "count(*) FILTER (WHERE found_at >= :half) AS lately FROM cells",
        half=frames / 2,
    )
    cells, barren_frames = found["cells"], frames - found["last"]
    if cells <= _COARSE_CELLS and rollouts >= _COARSE_RETURNS * cells and not _is_exact(job):
        yield Caution(
            "The cells may be too coarse",
            f"{rollouts:,} rollouts have found only {counted(cells, 'cell')}. Unless the "
            "environment has no more states, different places are sharing a cell, and progress within it is lost.",
            *_to_change_cells(job, commands, finer=True),
        )
    recent_steps = frames / 2 / EnvSpec(id=job.env).frames_a_step
    if frames and cells >= _FINE_CELLS and found["lately"] >= _FINE_SHARE * recent_steps:
        yield Caution(
            "The cells may be too fine",
            f"In the later half of the run, {min(found['lately'] / recent_steps, 1):.0%} of steps found a new cell. "
            "That can be so at first. If it lasts, the search spreads over more cells than it can return to, "
            "and does not go deeper.",
            *_to_change_cells(job, commands, finer=False),
        )
    longer = 2 * job.settings["rollout_steps"]
    if barren_frames > _BARREN_SHARE * frames and rollouts * barren_frames / frames >= _BARREN_ROLLOUTS:
        yield Caution(
            "No new cell for a long time",
            f"The last was found at frame {found['last']:,}, and {format_count(barren_frames)} frames have passed "
            f"since: {barren_frames / frames:.0%} of the run. Either all has been found, or the search is stuck.",
            "Finer cells can help, if the way on needs something that these cannot tell apart. "
            f"To look further from each cell, go on from this archive with `--set rollout_steps={longer}`:",
            commands.going_on_with({"rollout_steps": longer}),
        )


def of_phase_2(job: JobRecord, stages: Sequence[StageHistory], commands: Commands) -> Iterator[Caution]:
    if not stages:
        return
    settings = job.settings
    # Training itself reports a stall after so many episodes, and one from a start point lasts a window or more.
    least_frames = settings["stall_after"] * settings["window"] * EnvSpec(id=job.env).frames_a_step
    patience = max(least_frames, _STALLED_SHARE * job.counters["frames"])
    waits = {stage.number: _frames_stalled(stage, settings["move_threshold"]) for stage in stages}
    stalled = [stage for stage in stages if waits[stage.number] >= patience]
    if not stalled:
        return
    first, *others = stalled
    named = ", ".join(str(stage.number) for stage in others[:_MOST_STAGES_NAMED])
    yield Caution(
        "The curriculum has stalled",
        f"Stage {first.number} has got no further back than step {min(first.starts):,} for "
        f"{format_count(waits[first.number])} frames, as too few of its episodes succeed."
        + (f" Also stalled: {named}{' and more' * (len(others) > _MOST_STAGES_NAMED)}." if others else ""),
        f"Train again with `--set patience={2 * settings['patience']:g}` if episodes run out of time, or with "
        f"`--set imitation_weight={3 * settings['imitation_weight'] or 0.1:g}` if they stray from the demonstration. "
        "To see which, watch some:",
        commands.on_job("replay", "--stage", first.number, "-o", "stall.mp4"),
    )


def _frames_stalled(stage: StageHistory, threshold: float) -> int:
    """Since its start point was furthest back for the first time, or was home with enough successes."""
    since = stage.frames[stage.starts.index(min(stage.starts))]
    for frames, start, rate in zip(stage.frames, stage.starts, stage.success_rates, strict=True):
        if rate is None or (start == stage.first and rate >= threshold):
            since = max(since, frames)
    return stage.frames[-1] - since


def _binned_parts(job: JobRecord) -> list[Part]:
    """What an observation consists of, if the cells are made from that."""
    parts = job.counters["parts"] if job.settings["cells"] in OBSERVING else []
    return [Part.model_validate(part) for part in parts]


def _is_exact(job: JobRecord) -> bool:
    """Whether every observation is a cell of its own."""
    parts = _binned_parts(job)
    return bool(parts) and not any(part.kind == "image" or part.is_binned(job.settings["bins"]) for part in parts)


def _to_change_cells(job: JobRecord, commands: Commands, finer: bool) -> tuple[str, str]:
    """A remedy, and its command."""
    settings, parts = job.settings, _binned_parts(job)
    kinds, present = {part.kind for part in parts}, {}
    if any(part.is_binned(settings["bins"]) for part in parts):
        present["bins"] = settings["bins"] or automatic_bins(parts)
    if job.counters["resolution"] and settings["retune"]:
        present["cell_fraction"] = settings["cell_fraction"]
    elif job.counters["resolution"] or "image" in kinds:
        present |= {name: settings[name] for name in Resolution._fields}
    changes: dict[str, float] = {}
    for name, value in present.items():
        least, most = _RANGES[name]
        wanted = min(max(type(value)(2 * value if finer else value / 2), least), most)
        changes |= {name: wanted} if wanted != value else {}
    if changes:
        flags = " ".join(f"--set {name}={value:g}" for name, value in changes.items())
        return f"Go on from this archive with `{flags}`:", commands.going_on_with(changes)
    advice = (
        "one more feature, such as an item held, or finer positions"
        if finer
        else "coarser features, and none that follows a clock or an enemy"
    )
    return f"Give `--cells FILE.py:NAME` a function with {advice}:", commands.going_on_with({"cells": "FILE.py:NAME"})
