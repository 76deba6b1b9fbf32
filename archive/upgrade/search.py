"""What releases 1 and 2 stored of Phase 1."""

from typing import Any

Stored = dict[str, Any]

# The settings that switched a heuristic off when they were false or 0, and its name.
_SWITCHES = {
    "stop_at_death": "stopping",
    "keep_lives": "lives",
    "stuck_after": "twins",
    "try_each_action": "expansions",
    "reuse_routes": "routes",
    "tours": "tours",
    "last_room_rollouts": "last_room",
    "novel_only": "atoms",
    "find_rooms": "room_byte",
    "find_player": "hidden_player",
    "sweep_rollouts": "sweeps",
}
# The counters that are now part of a heuristic's state: its name, and their field there.
_STATES = {
    "horizon": ("tours", "horizon"),
    "deaths_at_horizon": ("tours", "deaths_at_horizon"),
    "step_limit": ("tours", "step_limit"),
    "last_room": ("last_room", "region"),
    "last_room_rollouts": ("last_room", "rollouts"),
    "swept": ("sweeps", "rollouts"),
    "tuned_at_frames": ("retune", "frames"),
    "tuned_at_cells": ("retune", "cells"),
    "probed_at_frames": ("hidden_player", "frames"),
    "room_byte_at_cuts": ("room_byte", "chosen_at_cuts"),
    "room_evidence": ("room_byte", "evidence"),
}


def search_settings(stored: Stored) -> Stored:
    """A run keeps the heuristics that it had. Only the switches that differ from its method's are listed."""
    present = dict(stored)
    switches = []
    for old in filter(stored.__contains__, _SWITCHES):
        is_on = bool(present.pop(old))
        is_usual = stored.get("method") != "paper" and old not in ("tours", "last_room_rollouts")
        if is_on != is_usual:
            switches.append(("+" if is_on else "-") + _SWITCHES[old])
    return present if present == stored else present | {"heuristics": ",".join(switches)}


def search_counters(stored: Stored) -> Stored:
    if "room_evidence" not in stored:
        return stored
    present = dict(stored)
    if "values" not in stored["room_evidence"]:  # Release 1 kept too little of it to go on from.
        del present["room_evidence"]
    states: dict[str, Stored] = {"tours": dict(present.pop("tour", {}))}
    for old, (heuristic, name) in _STATES.items():
        if old in present:
            states.setdefault(heuristic, {})[name] = present.pop(old)
    return present | {"heuristics": states}


def rollout_plan(row: Any) -> Any:
    """Of a rollout that was under way. Release 1 stored none, and release 2 the number of an attempt at a route."""
    stored = getattr(row, "plan", {})
    if "attempt" not in stored:
        return stored
    attempt = stored["attempt"]
    patience = min(400 * attempt**2, 8000) if "tours" in stored else min(200 * attempt, 400)
    return stored | {"patience": patience}


def ram_maps(stored: Stored) -> Stored:
    """A run has its map under `ram_map`, and a Phase 2 job under `position`."""
    return stored | {name: _ram_map(stored[name]) for name in ("ram_map", "position") if stored.get(name)}


def _ram_map(stored: Stored) -> Stored:
    stored = stored.get("ram_map") or stored
    if "room_byte" in stored:
        by_room = [(int(room), axes) for room, axes in stored["axes"].items()]
        return {"axes": by_room[0][1], "room": stored["room_byte"], "room_axes": by_room}
    if "x" in stored:
        kept = {name: stored[name] for name in ("room", "items", "grounded")}
        return {"axes": [(stored["x"], 8), (stored["y"], 16)], **kept}
    return stored
