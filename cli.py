"""The `goexplore` command."""

from goexplore.commands.subcommands import main

if __name__ == "__main__":
    main()
