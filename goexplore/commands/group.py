"""The command group, which turns what goes wrong into a line of text."""

from pathlib import Path
from typing import Any

import click

import goexplore
from goexplore.errors import GoExploreError, users_traceback
from goexplore.views import summary

_INTERRUPTED = 130


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GoExploreError as error:
            raise click.ClickException(str(error)) from None
        except click.UsageError as error:
            error.ctx = None  # without it, Click leaves out three lines of usage
            raise
        except BrokenPipeError:
            raise
        except Exception as error:
            if frames := users_traceback(error):
                raise click.ClickException(f"Your code raised an exception.\n{frames.rstrip()}") from None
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


def show(directory: Path) -> None:
    click.echo(summary.of_job(goexplore.inspect(directory)))
