"""The command group, which turns what goes wrong into a line of text, and keeps standard output for results."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

import click

from goexplore import watchdog
from goexplore.errors import GoExploreError, describe_users_error

_INTERRUPTED = 130


class _Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        with _results_apart() as ctx.obj:
            return super().invoke(ctx)


@contextmanager
def _results_apart() -> Iterator[TextIO]:
    """Yields standard output. Whatever else prints, such as a user's environment, goes to standard error."""
    results: Any = sys.stdout
    if sys.stdout is not sys.__stdout__:  # another program has called the command, and is collecting its output
        with redirect_stdout(sys.stderr):
            yield results
        return
    results.flush()
    with os.fdopen(os.dup(1), "w", encoding=results.encoding, errors=results.errors) as results:
        os.dup2(2, 1)  # for good, as a C library may print when the process ends
        yield results


def _scrubbed(message: str) -> str:
    """Secrets are known only once their module is loaded. Loading it here would fail beside a user's `archive.py`."""
    credentials = sys.modules.get("archive.credentials")
    return credentials.scrub(message) if credentials else message


class _Group(click.Group):
    command_class = _Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, ctx: click.Context) -> Any:
        if sys.stdout is sys.__stdout__ and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that environments are closed
            watchdog.may_end_process.set()
        try:
            return super().invoke(ctx)
        except GoExploreError as error:
            raise click.ClickException(_scrubbed("\n".join([str(error), *getattr(error, "__notes__", ())]))) from None
        except click.UsageError as error:
            error.ctx = None  # without it, Click leaves out three lines of usage
            raise
        except BrokenPipeError:
            raise
        except Exception as error:
            if described := describe_users_error(error):
                raise click.ClickException(_scrubbed(described)) from None
            if not isinstance(error, OSError):
                raise
            place = f" ({error.filename})" if error.filename else ""
            raise click.ClickException(f"{error.strerror or error}{place}.") from None
        except KeyboardInterrupt:
            click.echo("Stopped.", err=True)
            ctx.exit(_INTERRUPTED)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="goexplore")
def main() -> None:
    """Explore a hard environment, then turn what was found into a policy.

    Try: goexplore run montezuma_revenge --until score=400
    """


def output() -> TextIO:
    return click.get_current_context().obj  # type: ignore[no-any-return]


def echo(result: object) -> None:
    click.echo(result, file=output())
