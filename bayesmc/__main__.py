"""Run the command line with `python -m bayesmc`."""

from bayesmc.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
