"""Where a learner runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from goexplore.errors import GoExploreError

CPU = torch.device("cpu")


def find_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError):
        raise GoExploreError(f"This torch cannot use the device {name!r}. Try --device cpu.") from None
    return torch.device(name)


@contextmanager
def torch_threads(spare_cores: int) -> Iterator[None]:
    """Threads that wait for a core busy with a worker make an update many times slower."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, spare_cores))
    try:
        yield
    finally:
        torch.set_num_threads(before)
