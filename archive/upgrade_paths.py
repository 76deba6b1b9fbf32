"""The forms in which earlier releases stored the player's position in RAM."""

from typing import Any

Stored = dict[str, Any]


def counters(stored: Stored) -> Stored:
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
