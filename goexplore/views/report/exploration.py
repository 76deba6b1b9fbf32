"""A Phase 1 archive for the page: its cells, their pictures, its map and its best trajectory."""

from collections.abc import Callable
from typing import Any

from archive.errors import GoExploreError
from archive.reader import Reader
from goexplore.envs.simulator import Simulator
from goexplore.views.report.atlases import ATLASES
from goexplore.views.report.budget import Budget, Stopwatch
from goexplore.views.report.camera import photograph
from goexplore.views.report.commands import Commands
from goexplore.views.report.film import film_best
from goexplore.views.report.listing import by_need_of_a_picture, list_cells
from goexplore.views.report.room_map import RoomMap

_LEAST_SHARE = 0.1  # of the time, for the video and again for the pictures, however long the listing took


def describe_archive(
    reader: Reader, commands: Commands, make_simulator: Callable[[], Simulator], budget: Budget
) -> dict[str, Any]:
    watch = Stopwatch(budget.seconds)
    listing, atlas = list_cells(reader, budget.list_bytes), ATLASES.get(reader.job.env)
    rooms, is_domain = atlas and RoomMap(atlas), reader.job.settings["cells"] == "domain"
    if rooms and is_domain:
        for cell in listing.cells:
            rooms.add_domain_cell(cell.id, cell.features)

    def part_of_what_is_left(share: float) -> Budget:
        return budget._replace(seconds=max(share * watch.seconds_left, _LEAST_SHARE * budget.seconds))

    pictures, film, why_no_pictures = {}, None, ""
    try:
        simulator = make_simulator()
        film = film_best(reader, simulator, part_of_what_is_left(1 / 2), rooms)
        wanted = by_need_of_a_picture(listing.cells)
        pictures = photograph(reader, simulator, wanted, part_of_what_is_left(1), rooms)
    except GoExploreError as error:
        why_no_pictures = str(error)

    spot_of = rooms.spot_of if rooms else {}
    replay = commands.on_job("replay")
    return {
        "cells": reader.cell_count(),
        "listed": len(listing.cells),
        "pictured": len(pictures),
        "mapped": len(spot_of),
        "why_no_pictures": why_no_pictures,
        "map_reading": atlas.reading if atlas and spot_of else "",
        "has_heat_map": not spot_of or bool(listing.names and not is_domain),
        "has_bins": bool(listing.names) and reader.job.settings["cells"] == "observation",
        "has_gallery": bool(pictures) and not is_domain,
        "film": film,
        "replay": replay,
        "for_script": {
            "names": listing.names,
            "cells": [[cell.id, cell.figures, cell.values, spot_of.get(cell.id)] for cell in listing.cells],
            "pictures": pictures,
            "map": rooms.for_page() if rooms and spot_of else None,
            "replay": replay,
        },
    }
