"""The `goexplore` command."""

from goexplore.commands import (
    compare,
    copy,
    evaluate,
    export,
    inspect,
    listing,
    query,
    replay,
    report,
    resume,
    robustify,
    run,
    train,
    verify,
)
from goexplore.commands.group import main

for module in (
    run,
    resume,
    inspect,
    query,
    replay,
    verify,
    export,
    copy,
    robustify,
    train,
    evaluate,
    compare,
    report,
    listing,
):
    main.add_command(module.command)

if __name__ == "__main__":
    main()
