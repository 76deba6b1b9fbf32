"""Writing a page about jobs. It only reads them."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from archive.reader import Reader, open_reader
from goexplore.api.folders import Location, phase_2_of, trust_servers
from goexplore.api.kinds import settings_to_repeat
from goexplore.api.replay import policy_shots
from goexplore.api.scope import using_code
from goexplore.api.sources import env_spec_of
from goexplore.envs.simulator import make_simulator
from goexplore.errors import GoExploreError
from goexplore.views.commands import JobCommands
from goexplore.views.report.film import PageBudget
from goexplore.views.report.page import REPORT
from goexplore.views.report.sections import write_report
from goexplore.views.report.subject import Subject


def report(*directories: Location, out: Location, trust: bool = False) -> Path:
    """Write one self-contained HTML page about these jobs, which may still be running, and return its path.

    Each chart is also written as SVG and CSV, into a folder beside the page. A run's Phase 2 comes with it.
    A run whose environment is a user's code has pictures only with `trust`.
    """
    if not directories:
        raise GoExploreError("Give at least one job's folder.")
    page = Path(out)
    if page.suffix.lower() not in (".html", ".htm"):
        raise GoExploreError(f"The page's name must end in .html, not {page.name!r}.")
    REPORT.check(page)
    trust_servers(trust, *directories)
    folders: dict[Path, Path] = {}
    for directory in map(Path, directories):
        for folder in filter(None, [directory, phase_2_of(directory)]):
            folders.setdefault(folder.resolve(), folder)
    with ExitStack() as stack:
        readers = [stack.enter_context(open_reader(folder)) for folder in folders.values()]
        write_report(page, [_subject(reader, trust) for reader in readers], PageBudget())
    return page


def _subject(reader: Reader, trust: bool) -> Subject:
    return Subject(
        JobCommands(reader, settings_to_repeat(reader.job), trust),
        partial(using_code, trust, reader.directory),
        lambda: make_simulator(env_spec_of(reader.job), shows=True),
        partial(policy_shots, reader.directory, trims=False),
    )
