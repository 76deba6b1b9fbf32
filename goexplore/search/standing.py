"""How far a search has got, whichever way it returns: for its limits, its display and its database."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from difflib import get_close_matches

from sqlalchemy import Connection

from archive import schema
from archive.memory import Archive, Cell, best_record
from archive.persistence import save_archive
from archive.rows import put_rows
from goexplore import jobs
from goexplore.cells import catalogue
from goexplore.cells.base import read_features
from goexplore.errors import GoExploreError
from goexplore.limits import GOALS, Limits, feature_goals, meets, split_goal
from goexplore.settings import ExploreSettings


class Extent:
    """The rooms and levels reached. All cells of an area share both."""

    def __init__(self, cells: Iterable[Cell]) -> None:
        self.rooms: set[tuple[int | None, object]] = set()
        self.level: int | None = None
        self._areas: set[str] = set()
        self.note(cells)

    def note(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            if cell.features and cell.region.area not in self._areas:
                self._areas.add(cell.region.area)
                features = json.loads(cell.features)
                level = features.get("level")
                if "room" in features:
                    self.rooms.add((level, features["room"]))
                if level is not None:
                    self.level = level if self.level is None else max(level, self.level)


class Standing:
    def __init__(self, context: jobs.Context, archive: Archive, settings: ExploreSettings, given: Limits) -> None:
        self._context, self._archive = context, archive
        self._rows: list[dict[str, float | None]] = []  # of `progress`, since the last commit
        self._score = self._best_score()
        self._goals_met = dict.fromkeys(archive.counters.goals if "goal" in archive.records else (), 1)
        if given.keys() - {"frames", "seconds"}:  # a goal that is met gives way to them
            kept = {goal: 1 for goal in feature_goals(context.record.limits) if goal not in self._goals_met}
            set_goals(archive, settings, kept | given, context.observer.warn)

    def status(self, extent: Extent, measures: dict[str, float]) -> jobs.Status:
        """Where steps only cost, a score means nothing until an episode has finished."""
        archive = self._archive
        goals = self._goals_met | dict.fromkeys(archive.counters.goals, int("goal" in archive.records))
        has_a_result = "finished" in archive.records or archive.records["score"].score > 0
        return jobs.Status(self._figures(extent) | measures | goals, [] if has_a_result else ["score"])

    def note_gain(self, extent: Extent) -> None:
        """So that a curve changes at the frame where the score did, and not at the next save."""
        if (score := self._best_score()) != self._score:
            self._score = score
            self._note(extent)

    def commit(self, extent: Extent) -> None:
        def store(connection: Connection) -> None:
            save_archive(connection, self._archive)
            put_rows(connection, schema.progress, {row["frames"]: row for row in self._rows}.values())

        self._note(extent)
        self._context.commit(store)
        self._archive.mark_stored()
        self._rows.clear()

    def _note(self, extent: Extent) -> None:
        self._rows.append(row := self._figures(extent) | {"seconds": self._context.seconds})
        row["best_score"] = row.pop("score")

    def _best_score(self) -> float:
        scores = {name: state.score for name, state in self._archive.records.items()}
        return scores[best_record(scores)]

    def _figures(self, extent: Extent) -> dict[str, float | None]:
        return {
            "frames": self._archive.counters.frames,
            "cells": len(self._archive.cells),
            "score": self._best_score(),
            "rooms": len(extent.rooms) or None,
            "level": extent.level,
        }


def set_goals(archive: Archive, settings: ExploreSettings, limits: Limits, warn: Callable[[str], None]) -> None:
    """Refuses those that could never be met. A user's function may name a feature only in some states."""
    goals, cells = feature_goals(limits), list(archive.cells.values())
    names = {*read_features(cells[0].features), *archive.counters.feature_columns}
    for goal, feature in (("rooms", "room"), ("level", "level")):
        if goal in limits and feature not in names:
            raise GoExploreError(f"These cells do not know the {feature}, so --until {goal} could never be met.")
    for name in (split_goal(goal)[0] for goal in goals):
        if name in names or any(name in read_features(cell.features) for cell in cells):
            continue
        known = list(dict.fromkeys([*GOALS["explore"], *sorted(names)]))
        forms = " or ".join(f"{each}=N" for each in known)
        if settings.cells in catalogue.KINDS or get_close_matches(name.lower(), [*map(str.lower, known)], cutoff=0.7):
            raise GoExploreError(f"No cell has the feature {name!r}. Here, until takes {forms:.300}.")
        warn(f"No cell has had the feature {name!r} so far.")
    if goals != archive.counters.goals:
        archive.counters.goals = goals
        archive.drop_record("goal")
        for state in (cell.state for cell in cells if meets(goals, cell.features)):
            archive.offer_record("goal", replace(state, snapshot=b""))
