"""The entry point of `python -m closedform`."""

from closedform.cli.main import main

if __name__ == "__main__":
    main()
