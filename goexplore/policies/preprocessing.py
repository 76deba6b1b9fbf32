"""What a policy sees. Training and `predict` both make it from stock Gymnasium's raw observations."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial, reduce
from typing import Annotated, Any, Literal, Self

import cv2
import numpy as np
from pydantic import BaseModel, Field

from goexplore.agents.spaces import Array, Grid, Observation, Section
from goexplore.agents.sparse import FRAME_BYTES, kept_rows, reduce_screen, sparse_frame
from goexplore.cells.catalogue import domain_of
from goexplore.envs.atari import Atari
from goexplore.envs.images import SMALLEST_IMAGE, ImageLayout
from goexplore.envs.observations import ACHIEVED_GOAL, DESIRED_GOAL, MOST_NUMBERS, Part
from goexplore.envs.simulator import GameState
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.policies.sections import (
    IMAGE_STRIDE,
    LARGEST_IMAGE,
    Piece,
    frame_of,
    image_shape,
    needs_sections,
    pieces_of,
    read_image,
    resized,
)

RAM_SIZE = 128

_HALF_SCREEN = (105, 80)  # height, width
_THUMBNAIL = (16, 16)  # an image that has to join a vector
_MOST_SYMBOLS = 1024
_STACKED_SCREENS, _STACKED_RAMS, _STACKED_FEATURES, _STACKED_IMAGES = 4, 2, 2, 2

_Address = Annotated[int, Field(ge=0, lt=RAM_SIZE)]


class Preprocessor(BaseModel, frozen=True):
    """A frame is one reduced observation, and a network is given a stack of the latest."""

    obs: Literal["ram", "pixels", "vector"]
    ram_bytes: tuple[_Address, ...] = Field(default=tuple(range(RAM_SIZE)), min_length=1, max_length=RAM_SIZE)
    ram_gaps: tuple[tuple[_Address, _Address], ...] = Field(default=(), max_length=RAM_SIZE)  # one byte less another
    parts: tuple[Part, ...] = ()  # none for a game's RAM or screen
    grid: Grid | None = None
    is_sparse: bool = False  # A game's screen is seen as sparse features.
    player: int | None = None  # the player's grey level. Some of those features are then taken around it.
    dot: int | None = None  # the grey level of one that stands for the player where that is not seen
    memory: int = Field(default=0, ge=0, le=4096)  # the size of a recurrent network's state
    has_history: bool = False  # It acts on its last action and on earlier observations too, and so needs a state.
    has_channels: bool = False  # An image keeps its colours. Otherwise it is grey.
    has_sections: bool = False  # A frame of bytes holds several kinds of thing.
    shows_gap: bool = False  # A vector ends with how far the achieved goal is from the desired one.
    has_full_gru: bool = True  # as its memory, and not the minimal one

    @classmethod
    def of_game(cls, env_spec: EnvSpec, obs: str, knowledge: bool, is_sparse: bool) -> Self:
        """A screen hides motion, and with sticky actions the last action may happen next, so it has a history."""
        if obs == "vector":
            raise GoExploreError("An Atari game shows ram or pixels, not a vector.")
        domain = domain_of(env_spec, knowledge)
        inputs: dict[str, Any] = domain.POLICY_INPUTS if domain else {}
        return cls(obs=obs, is_sparse=is_sparse and obs == "pixels", has_history=True, **inputs)  # type: ignore[arg-type]

    @classmethod
    def of_parts(cls, parts: Sequence[Part], needs_vector: bool = False) -> Self:
        """Small whole numbers are names rather than amounts, so they are read as RAM is.

        An agent that `needs_vector` is given one, unless there is text or nothing but an image or such names. Goals
        are changed in hindsight, which sections do not allow, so they have those only beside text or an image.
        """
        kinds = [part.kind for part in parts]
        if kinds == ["image"]:
            return cls(obs="pixels", parts=tuple(parts), has_channels=parts[0].layout.channels(parts[0].shape) > 1)
        made = cls(obs="vector", parts=tuple(parts))
        is_plain = needs_vector or (made.has_goals and "image" not in kinds)
        are_names = "symbols" in kinds and all(part.kind == "symbols" or 0 < part.categories <= 256 for part in parts)
        grids = sum(part.is_grid + bool(part.player) for part in parts)
        if are_names and sum(part.size for part in parts) <= _MOST_SYMBOLS and (grids <= 1 or is_plain):
            return cls(obs="ram", parts=tuple(parts), grid=_find_grid(parts))
        if "text" in kinds or (needs_sections(parts) and not is_plain):
            return cls(obs="ram", parts=tuple(parts), has_sections=True)
        made = made.but(shows_gap=made.has_goals and made._part_at(DESIRED_GOAL).kind == "numbers")
        if (size := math.prod(made.stack_shape)) > MOST_NUMBERS:
            raise GoExploreError(f"An observation of {size:,} numbers is past the limit of {MOST_NUMBERS:,}.")
        return made

    def but(self, **changes: Any) -> Self:
        """`model_copy` would keep the cached properties."""
        return self.model_validate(self.model_dump() | changes)

    @property
    def categories(self) -> int:
        """Of an observation that is one discrete value."""
        return self.parts[0].categories if len(self.parts) == 1 else 0

    @cached_property
    def stack_shape(self) -> tuple[int, ...]:
        images = _STACKED_IMAGES if self.has_history and any(part.kind == "image" for part in self.parts) else 1
        if self.has_sections:
            return images, sum(each.byte_count for each in self.sections)
        if self.obs != "pixels":
            width = sum(map(self._width, self.parts)) or len(self.ram_bytes) + len(self.ram_gaps)
            gap = self._part_at(DESIRED_GOAL).size if self.shows_gap else 0
            return _STACKED_RAMS if self.obs == "ram" else 1, width + gap
        if not self.parts:
            return (_STACKED_FEATURES, FRAME_BYTES) if self.is_sparse else (_STACKED_SCREENS, *_HALF_SCREEN)
        depth = images if self.has_channels else _STACKED_SCREENS
        if self.takes_stacks:
            depth = min(self.given_frames, _STACKED_SCREENS)
        if self.has_channels:
            return depth, *image_shape(self.parts[0])
        sides = (min(side, LARGEST_IMAGE) for side in self.parts[0].sides)
        return depth, *(side - (side - SMALLEST_IMAGE) % IMAGE_STRIDE for side in sides)

    @property
    def sections(self) -> tuple[Section, ...]:
        return tuple(piece.section for piece in self._pieces)

    @property
    def given_frames(self) -> int:
        """In one raw observation: more than 1 if it is a stack of images."""
        if self.obs != "pixels" or not self.parts or not self.parts[0].layout.newest_planes:
            return 1
        [image] = self.parts
        return image.size // (math.prod(image.sides) * image.layout.newest_planes)

    @property
    def takes_stacks(self) -> bool:
        """Whether the earlier frames that it acts on are those in the observation itself."""
        return self.given_frames > 1 and not self.has_history

    @cached_property
    def has_goals(self) -> bool:
        """Whether its observations are those of a GoalEnv."""
        shapes = {part.path: part.shape for part in self.parts}
        return (DESIRED_GOAL,) in shapes and shapes[DESIRED_GOAL,] == shapes.get((ACHIEVED_GOAL,))

    def achieved_goal(self, state: GameState) -> Array | None:
        """As the environment gives it."""
        return np.array(state.observation[ACHIEVED_GOAL]) if self.can_change_goals else None

    @cached_property
    def can_change_goals(self) -> bool:
        return self.has_goals and not self.has_sections

    def as_desired(self, goal: Any) -> Array:
        """What a frame would show of this goal, if it were the desired one."""
        read = self._readers[self.parts.index(self._part_at(DESIRED_GOAL))]
        return np.asarray(read({DESIRED_GOAL: goal}))

    def change_goals(self, frames: Array, as_desired: Array, gaps: Array) -> None:
        """In place, for stacks [batch, frames, width]. `gaps` are the new goals less the achieved ones."""
        first = sum(map(self._width, self.parts[: self.parts.index(self._part_at(DESIRED_GOAL))]))
        frames[..., first : first + as_desired.shape[1]] = as_desired[:, None]
        if self.shows_gap:
            frames[..., -gaps[0].size :] = self._scaled_gap(gaps).reshape(len(gaps), 1, -1)

    @property
    def obs_type(self) -> str:
        """Gymnasium's name for an Atari game's raw observation."""
        return "ram" if self.obs == "ram" else "rgb"

    def unbatch(self, observation: Any) -> tuple[list[Any], bool]:
        """One raw observation or a batch of them, as a list. Says whether it was a batch, and refuses anything else."""
        if self.parts:
            observation = reduce(_channels_last, self.parts, observation)
            shape = np.shape(self.parts[0].of(observation))  # Text has none, and a batch of it is a sequence.
            single = self.parts[0].shape
        else:
            shape = np.shape(observation)
            if self.obs == "pixels" and shape[-3:-2] == (3,) != shape[-1:]:  # Its channels come first.
                return self.unbatch(np.moveaxis(observation, -3, -1))
            sides = shape[-3:-1] if len(shape) > 2 else (0, 0)  # A screen of any size will do.
            single = (RAM_SIZE,) if self.obs == "ram" else (*sides, 3)
        if single not in (shape, shape[1:]):
            wanted = f"of shape {single}" if self.parts else f"from obs_type={self.obs_type!r}"
            raise GoExploreError(f"This policy needs observations {wanted}, not an array of shape {shape}.")
        if not self.parts:
            observation = np.asarray(observation, np.uint8)
        if shape == single:
            return [observation], False
        return [self._one_of(observation, row) for row in range(shape[0])], True

    def frame(self, observation: Any) -> Array:
        if self.is_sparse:
            return sparse_frame(reduce_screen(observation), self.player, self.dot)
        if self.has_sections:
            return frame_of(observation, self._pieces)
        if self.has_channels:
            return read_image(self.parts[0], self.stack_shape[1:], observation)
        if self.obs == "pixels":
            return _grey(self.parts[0].picture(observation) if self.parts else observation, self.stack_shape[1:])
        if self.parts:
            pieces = [read(observation) for read in self._readers]
            if self.shows_gap:
                gap = np.subtract(observation[DESIRED_GOAL], observation[ACHIEVED_GOAL])
                pieces.append(self._scaled_gap(gap).ravel())
            joined: Array = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
            return joined.astype(np.float32 if self.obs == "vector" else np.uint8)
        ram = observation.tobytes()
        gaps = [(ram[one] - ram[other]) % 256 for one, other in self.ram_gaps]
        return np.frombuffer(bytes([ram[address] for address in self.ram_bytes] + gaps), np.uint8)

    def stack_in(self, observation: Any) -> Array:
        """For one that `takes_stacks`. Where black pads a stack, an episode's first frame does, as in training."""
        [image] = self.parts
        axis = image.layout.height_axis
        depth = self.stack_shape[0]
        planes = np.moveaxis(image.read(observation).reshape(image.shape), (axis, axis + 1), (0, 1))
        given = np.split(planes.reshape(*image.sides, -1), self.given_frames, axis=2)[-depth:]
        first = next((at for at, each in enumerate(given) if each.any()), 0)
        layout = ImageLayout(white=image.layout.white)
        shown = (given[max(at, first)] for at in range(depth))
        if self.has_channels:
            return np.array([resized(layout.newest(each), self.stack_shape[1:]) for each in shown])
        return np.array([_grey(layout.picture(each), self.stack_shape[1:]) for each in shown])

    def frame_at(self, state: GameState) -> Array:
        if self.is_sparse and isinstance(state, Atari) and not state.env_spec.max_pool:
            return sparse_frame(state.grey_rows(kept_rows), self.player, self.dot)
        is_ram = not self.parts and self.obs == "ram"
        return self.frame(np.frombuffer(state.ram, np.uint8) if is_ram else state.observation)

    def observe(
        self, frame: Array, last_action: Any, previous: Observation | None = None, action_mask: Array | None = None
    ) -> Observation:
        """With nothing before it, a frame fills the whole stack, and the memory is empty."""
        if previous is None:
            frames = frame[None].repeat(self.stack_shape[0], axis=0)
            return self.with_memory(Observation(frames, last_action, action_mask))
        frames = np.concatenate([previous.frames[1:], frame[None]]) if len(previous.frames) > 1 else frame[None]
        return Observation(frames, last_action, action_mask, None, previous.state)

    def with_memory(self, obs: Observation) -> Observation:
        return obs._replace(state=np.zeros(self.memory, np.float32)) if self.memory and obs.state is None else obs

    @cached_property
    def _pieces(self) -> Sequence[Piece]:
        return pieces_of(self.parts) if self.has_sections else []

    def _part_at(self, key: str) -> Part:
        return next(part for part in self.parts if part.path == (key,))

    def _scaled_gap(self, gap: Array) -> Array:
        return np.asarray(np.arcsinh(gap / self._gap_unit) / 2)

    @cached_property
    def _gap_unit(self) -> float:
        """Success takes a gap that is small beside the spread of the goals."""
        return min(self._part_at(DESIRED_GOAL).scale) / 2

    def _width(self, part: Part) -> int:
        """The length of what its reader gives."""
        if self.obs == "ram":
            return part.size
        return math.prod(_THUMBNAIL) if part.kind == "image" else part.categories or part.size

    @cached_property
    def _readers(self) -> list[Callable[[Any], Any]]:
        """For each part: from an observation to that part's piece of a frame of RAM or a vector."""
        return list(map(self._reader, self.parts))

    def _reader(self, part: Part) -> Callable[[Any], Any]:
        # Numbers from 0 to 1 are often one-hot, which centring would drown.
        if self.obs == "ram" or (part.kind == "numbers" and part.centre == part.scale == (0.5,)):
            return partial(_values, part)
        if part.kind == "numbers":
            return part.standard
        if part.kind == "category":
            return partial(_one_hot, np.arange(part.categories) + part.centre[0], part)
        return partial(_thumbnail if part.kind == "image" else _logarithms, part)

    def _one_of(self, batch: Any, row: int, path: tuple[Any, ...] = ()) -> Any:
        """A batch of dictionaries or tuples is one of them that holds batches, as vector environments give it."""
        if isinstance(batch, Mapping):
            return {key: self._one_of(inner, row, (*path, key)) for key, inner in batch.items()}
        if isinstance(batch, tuple) and any(part.path[: len(path)] == path != part.path for part in self.parts):
            return tuple(self._one_of(inner, row, (*path, key)) for key, inner in enumerate(batch))
        return batch[row]


def _values(part: Part, observation: Any) -> Any:
    return part.read(observation).ravel()


def _logarithms(part: Part, observation: Any) -> Any:
    return np.log1p(_values(part, observation), dtype=np.float32)


def _one_hot(categories: Array, part: Part, observation: Any) -> Any:
    return categories == _values(part, observation)


def _thumbnail(part: Part, observation: Any) -> Any:
    return _grey(part.picture(observation), _THUMBNAIL).ravel() / 255


def _channels_last(observation: Any, part: Part) -> Any:
    """Stable-Baselines3's VecTransposeImage moves the channels of every image to the front. This moves them back."""
    try:
        values = part.of(observation)
    except (LookupError, TypeError):
        raise GoExploreError(f"This policy needs observations that have a part {part.name}.") from None
    if len(part.shape) == 3 and part.shape != np.shape(values)[-3:] == (part.shape[2], *part.shape[:2]):
        return _with_part(observation, part.path, np.moveaxis(values, -3, -1))
    return observation


def _with_part(observation: Any, path: Sequence[Any], values: Array) -> Any:
    """A copy of nested dictionaries and tuples, with these values at that path."""
    if not path:
        return values
    inner = _with_part(observation[path[0]], path[1:], values)
    if isinstance(observation, Mapping):
        return {**observation, path[0]: inner}
    return (*observation[: path[0]], inner, *observation[path[0] + 1 :])


def _find_grid(parts: Sequence[Part]) -> Grid | None:
    first = 0
    for part in parts:
        if part.is_grid:
            return Grid(first, part.shape[0], part.shape[1], channels=math.prod(part.shape[2:]))
        first += part.size
    return None


def _grey(image: Any, shape: tuple[int, ...]) -> Array:
    image = np.asarray(image, np.uint8)
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.shape[2:] == (3,) else image
    return np.asarray(cv2.resize(grey, shape[::-1], interpolation=cv2.INTER_AREA))
