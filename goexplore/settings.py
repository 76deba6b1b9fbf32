"""Settings as a user gives them, in a TOML file or by name, and those of Phase 1. A job stores them resolved."""

import re
import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from goexplore.errors import GoExploreError
from goexplore.files import read_text
from goexplore.registry import suggestion
from goexplore.units import parse_duration, parse_number

if TYPE_CHECKING:
    from goexplore.envs.spec import EnvSpec

_LARGEST_CONFIG = 1_000_000  # bytes
# The parser's time and memory grow with the square of the parts of a dotted key.
_MOST_PARTS = 16
_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_TOO_DEEP = re.compile(rf"(?:\.[ \t]*+{_PART}[ \t]*+){{{_MOST_PARTS}}}[.=\]]")
_TABLES = ("robustify", "agent", "env", "solve")
_DURATIONS = ("worker_timeout",)

FINENESS = ("bins", "width", "height", "levels")  # These say how fine the built-in cells are.

# The names that other libraries have for some settings.
ALIASES = {
    "return": "returning",
    "n_envs": "num_envs",
    "update_epochs": "n_epochs",
    "clip_coef": "clip_range",
    "n_eval_episodes": "eval_episodes",
    "exploration_final_eps": "epsilon",
}

# Whether each is on, unless the setting `heuristics` or a game's domain cells switch it. `method=paper` has none on.
HEURISTICS = {
    "stopping": True,
    "lives": True,
    "twins": True,
    "expansions": True,
    "routes": True,
    "tours": False,
    "last_room": False,
    "atoms": True,
    "room_byte": True,
    "hidden_player": True,
    "sweeps": True,
    "replay_cost": True,
    "rare_atoms": True,
}


def gather(config: str | PathLike[str] | None, given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A file's settings, overridden by the given ones. Those in a table get its name as a prefix."""
    return _flatten({} if config is None else _read_config(Path(config))) | _flatten(given or {})


def split_off(table: str, values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings without a table's prefix, and those that had it."""
    prefix = f"{table}."
    return (
        {name: value for name, value in values.items() if not name.startswith(prefix)},
        {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)},
    )


def _read_config(path: Path) -> dict[str, Any]:
    text = read_text(path, _LARGEST_CONFIG)
    if _TOO_DEEP.search(text):
        raise GoExploreError(f"{path} has a key of more than {_MOST_PARTS} parts, which is no setting's name.")
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise GoExploreError(f"{path} is not valid TOML: {error}.") from None


def _flatten(values: Mapping[str, Any], table: str = "") -> dict[str, Any]:
    """`{"robustify": {"Obs": "RAM"}}` -> `{"robustify.obs": "ram"}`. What is for the environment stays as typed."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        typed = table + key.strip()
        name = typed.lower().replace("-", "_")
        if name.startswith("env."):
            found = {f"env.{typed[4:]}": value}
        elif name in _TABLES and isinstance(value, Mapping):
            found = _flatten(value, f"{name}.")
        else:
            prefix, dot, last = name.rpartition(".")
            name = prefix + dot + ALIASES.get(last, last)
            found = {name: value if _keeps_case(name, value) else value.strip().lower()}
        if twice := found.keys() & flat:
            raise GoExploreError(f"The setting {min(twice)} is given twice, in two spellings.")
        flat |= found
    return flat


def _keeps_case(name: str, value: Any) -> bool:
    """Whatever names a file, a folder or something in a user's code."""
    return (
        not isinstance(value, str)
        or ":" in value
        or name == "attributes"
        or (name == "explorer" and Path(value).is_dir())
    )


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    OUTSIDE_ATARI: ClassVar[dict[str, Any]] = {}  # other defaults
    PAPER: ClassVar[dict[str, Any]] = {}  # those of method=paper

    seed: int = Field(0, ge=0, lt=2**63, description="Decides every random choice.")

    @field_validator("*", mode="before")
    @classmethod
    def _read_units(cls, value: Any, info: ValidationInfo) -> Any:
        """`100k` in any number, and `2m` or `1h30m` in a time."""
        name = info.field_name or ""
        if not isinstance(value, str) or cls.model_fields[name].annotation not in (int, float):
            return value
        number = parse_duration(value, name) if name in _DURATIONS else parse_number(value)
        return value if number is None else number

    @classmethod
    def parse(cls, values: Mapping[str, Any], defaults: Mapping[str, Any] = {}) -> Self:
        """The `defaults` replace the class's own, and give way to those of the method."""
        of_method = cls.PAPER if values.get("method") == "paper" else {}
        try:
            return cls._of({**defaults, **of_method, **values})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                raise GoExploreError(f"Unknown setting {name!r}.{suggestion(name, cls.model_fields)}") from None
            rule = problem["msg"].replace("Input", "it").replace("String", "it")
            raise GoExploreError(f"The setting {name} cannot be {problem['input']!r:.60}: {rule}.") from None

    @classmethod
    def parse_for(cls, env_spec: "EnvSpec", values: Mapping[str, Any]) -> Self:
        return cls.parse(values, {} if env_spec.is_atari else cls.OUTSIDE_ATARI)

    @classmethod
    def of_stored(cls, stored: Mapping[str, Any]) -> Self:
        """What a job has stored beside them is left out: other tables, and settings that no longer exist."""
        return cls.parse({name: stored[name] for name in cls.model_fields if name in stored})

    @classmethod
    def _of(cls, values: dict[str, Any]) -> Self:
        return cls(**values)


class ExploreSettings(Settings):
    method: Literal["default", "paper"] = Field("default", description="`paper` sets the paper's defaults.")
    cells: str = Field("auto", min_length=1, description="What makes two states the same place.")
    returning: Literal["restore", "policy"] = Field(
        "restore", description="How it gets back to a cell: by a `restore`, or by a `policy` that learns to."
    )
    selector: str = Field("frontier", min_length=1, description="How cells are chosen to return to.")
    explorer: str = Field("varied", min_length=1, description="How actions are chosen after a return.")
    heuristics: str = Field("", description="Parts of the search to switch off or on, as in `-routes,-twins,+tours`.")
    reset_seed: int = Field(0, ge=0, lt=2**63, description="Outside Atari: the seed of the episode that is explored.")
    bins: int = Field(
        0, ge=0, le=10_000, description="Observation cells: bins for each number. 0: by how many there are."
    )
    attributes: str = Field("", description="State cells: the attributes that count, with commas. Default: found.")
    rollout_steps: int = Field(80, ge=1, le=27_000, description="The most steps explored after a return.")
    batch_size: int = Field(16, ge=1, le=10_000, description="Rollouts selected at once.")
    lag: int = Field(1, ge=0, le=64, description="Batches that run while an earlier one is merged.")
    repeat_probability: float = Field(0.95, ge=0, lt=1, description="`random` repeats its action this often.")
    safe_steps: int = Field(
        16, ge=0, le=1000, description="A state is safe once play has lived this long after it. 0: all are."
    )
    probe_frames: int = Field(
        500_000, ge=1, le=10_000_000, description="RAM cells: frames spent on finding their bytes."
    )
    width: int = Field(20, ge=1, le=160, description="Downscaled cells and images: boxes across, until re-tuned.")
    height: int = Field(21, ge=1, le=210, description="Downscaled cells and images: boxes down, until re-tuned.")
    levels: int = Field(8, ge=2, le=256, description="Downscaled cells and images: grey levels, until re-tuned.")
    retune: bool = Field(False, description="Re-tune how fine the built-in cells are during the run.")
    cell_fraction: float = Field(0.125, gt=0, le=1, description="Re-tuning aims at this many cells a screen.")
    worker_timeout: float = Field(120, gt=0, description="Seconds after which a silent worker or step is given up.")
    snapshot_memory: int = Field(
        200_000_000, ge=1, description="Outside Atari: bytes of snapshots to keep. Others are rebuilt by replay."
    )

    # A step tends to go further there, and returning costs little.
    OUTSIDE_ATARI: ClassVar[dict[str, Any]] = {"rollout_steps": 20, "safe_steps": 8, "retune": True}
    PAPER: ClassVar[dict[str, Any]] = {
        "selector": "paper",
        "explorer": "random",
        "rollout_steps": 100,
        "batch_size": 100,
        "lag": 0,
        "safe_steps": 0,
        "width": 11,
        "height": 8,
        "retune": True,
    }

    @classmethod
    def parse_for(cls, env_spec: "EnvSpec", values: Mapping[str, Any]) -> Self:
        """Outside Atari the cells tune themselves, unless the user has said how fine they are."""
        is_chosen = not env_spec.is_atari and any(name in values for name in FINENESS)
        return super().parse_for(env_spec, {"retune": False, **values} if is_chosen else values)

    @field_validator("heuristics")
    @classmethod
    def _read_switches(cls, text: str) -> str:
        """Each name is left with its last switch."""
        switches = {switch[1:]: switch for switch in text.replace(",", " ").split()}
        for name, switch in switches.items():
            if switch[0] not in "+-" or name not in HEURISTICS:
                raise GoExploreError(
                    f"The setting heuristics cannot have {switch!r:.60}. "
                    f"Put - or + before each of: {', '.join(HEURISTICS)}."
                )
        return ",".join(switches.values())

    def uses(self, heuristic: str) -> bool:
        is_usual = HEURISTICS[heuristic] and self.method != "paper"
        return f"-{heuristic}" not in self.heuristics if is_usual else f"+{heuristic}" in self.heuristics
