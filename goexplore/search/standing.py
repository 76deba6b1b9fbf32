"""How far a search has got, whichever way it returns: for its limits, its display and its database."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice
from typing import Any

from sqlalchemy import Connection

from archive import schema
from archive.memory import Archive, best_record
from archive.persistence import save_archive
from archive.rows import put_rows
from goexplore import jobs
from goexplore.cells import catalogue
from goexplore.cells.base import read_features
from goexplore.errors import GoExploreError
from goexplore.limits import SEARCH_GOALS, Limits, feature_goals, meets, split_goal
from goexplore.settings import ExploreSettings


class Standing:
    def __init__(self, context: jobs.Context, archive: Archive, settings: ExploreSettings) -> None:
        self._context = context
        self._archive = archive
        self._rows: dict[float | None, dict[str, float | None]] = {}  # By frames: those of `progress` to be stored.
        self._areas: dict[str, Mapping[str, Any]] = {}  # The features of one cell in each, for its room and level.
        self._last_cell_id = 0  # The cells up to this one have been looked at.
        self._score = self._best_score()
        self._goals_met = dict.fromkeys(archive.counters.goals if "goal" in archive.records else (), 1)
        if context.given.keys() - {"frames", "seconds"}:  # A goal that has been met gives way to new ones.
            kept = {goal: 1 for goal in feature_goals(context.record.limits) if goal not in self._goals_met}
            set_goals(archive, settings, kept | context.given, context.observer.warn)

    def status(self, measures: Mapping[str, float]) -> jobs.Status:
        """Where steps only cost, a score means nothing until an episode has finished."""
        archive = self._archive
        goals = self._goals_met | dict.fromkeys(archive.counters.goals, int("goal" in archive.records))
        has_a_result = "finished" in archive.records or archive.records["score"].score > 0
        return jobs.Status({**self._figures(), **measures, **goals}, [] if has_a_result else ["score"])

    def note_gain(self) -> None:
        """So that a curve changes at the frame where the score did, and not at the next save."""
        if self._best_score() != self._score:
            self._note()

    def commit(self) -> None:
        def store(connection: Connection) -> None:
            save_archive(connection, self._archive)
            put_rows(connection, schema.progress, self._rows.values())

        self._note()
        self._context.commit(store)
        self._archive.mark_stored()
        self._rows.clear()

    def _note(self) -> None:
        row = self._figures() | {"seconds": self._context.seconds}
        self._score = row["best_score"] = row.pop("score")
        self._rows[row["frames"]] = row

    def _best_score(self) -> float | None:
        scores = {name: state.score for name, state in self._archive.records.items()}
        return scores[best_record(scores)]

    def _figures(self) -> dict[str, float | None]:
        archive = self._archive
        for cell in islice(reversed(archive.cells.values()), archive.counters.last_cell_id - self._last_cell_id):
            if cell.features and cell.region.area not in self._areas:
                self._areas[cell.region.area] = read_features(cell.features)
        self._last_cell_id = archive.counters.last_cell_id
        areas = self._areas.values()
        return {
            "frames": archive.counters.frames,
            "cells": len(archive.cells),
            "score": self._best_score(),
            "rooms": len({(each.get("level"), each["room"]) for each in areas if "room" in each}) or None,
            "level": max((each["level"] for each in areas if "level" in each), default=None),
        }


def set_goals(archive: Archive, settings: ExploreSettings, limits: Limits, warn: Callable[[str], None]) -> None:
    """Refuses those that could never be met. A user's function may name a feature only in some states."""
    goals = feature_goals(limits)
    cells = archive.cells.values()
    names = {*read_features(archive.root.features), *archive.counters.feature_columns}
    for goal, feature in (("rooms", "room"), ("level", "level")):
        if goal in limits and feature not in names:
            raise GoExploreError(f"These cells do not know the {feature}, so --until {goal} could never be met.")
    for name in (split_goal(goal)[0] for goal in goals):
        if name in names or any(name in read_features(cell.features) for cell in cells):
            continue
        known = list(dict.fromkeys([*SEARCH_GOALS, *sorted(names)]))
        forms = " or ".join(f"{each}=N" for each in known)
        if settings.cells in catalogue.KINDS or get_close_matches(name.lower(), [*map(str.lower, known)], cutoff=0.7):
            raise GoExploreError(f"No cell has the feature {name!r}. Here, until takes {forms:.300}.")
        warn(f"No cell has had the feature {name!r} so far.")
    if goals != archive.counters.goals:
        archive.counters.goals = goals
        archive.drop_record("goal")
        for state in (cell.state for cell in cells if meets(goals, cell.features)):
            archive.offer_record("goal", replace(state, snapshot=b""))
