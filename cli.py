"""The `goexplore` command."""

from goexplore.commands import jobs, results  # noqa: F401 (importing them adds their commands)
from goexplore.commands.group import main

if __name__ == "__main__":
    main()
