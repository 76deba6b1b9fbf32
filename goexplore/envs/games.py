"""The Atari games that ale-py ships, and the ways to name them."""

import re
from functools import cache
from typing import Any

import gymnasium
from ale_py import ALEInterface, LoggerMode, roms

from archive.errors import GoExploreError
from goexplore.names import suggestion

# ALE has no single-player mode for these, and ends the whole process when it loads one.
MULTIPLAYER_ONLY = frozenset({"combat", "joust", "maze_craze", "warlords"})


def games() -> list[str]:
    return sorted(set(roms.get_all_rom_ids()) - MULTIPLAYER_ONLY)


def env_id(game: str) -> str:
    return f"ALE/{game.title().replace('_', '')}-v5"


@cache
def find_game(name: str) -> str:
    """The ROM that `montezuma_revenge`, `MontezumaRevenge` or `ALE/MontezumaRevenge-v5` names."""
    bare = re.sub(r"^ale/|-v5$", "", name.strip().lower())
    spellings = {rom.replace("_", ""): rom for rom in roms.get_all_rom_ids()}
    game = spellings.get(re.sub(r"'s\b|[\W_]", "", bare))
    if game in MULTIPLAYER_ONLY:
        raise GoExploreError(f"{game} needs two players, and ale-py cannot run it alone. Choose another game.")
    if game is None:
        raise GoExploreError(f"Unknown game {name!r}.{suggestion(bare, games())} `goexplore list envs` names them all.")
    return game


@cache
def action_count(env: str) -> int:
    return int(make_stock(env).action_space.n)


def make_stock(env: str, **options: Any) -> Any:
    """Gymnasium's own environment for a game, without ALE's banner."""
    ALEInterface.setLoggerMode(LoggerMode.Error)
    return gymnasium.make(env_id(find_game(env)), **options)
