"""The `bayesmc` command."""

import os
import re
import sys
import warnings
from argparse import ArgumentParser
from collections.abc import Sequence
from io import TextIOWrapper

from bayesmc.cli import answers, chain, comparing, results
from bayesmc.cli.output import note
from bayesmc.errors import InputError
from bayesmc.version import __version__


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="bayesmc", description="How much memory do categorical sequences have?"
    )
    parser.add_argument("--version", action="version", version=f"bayesmc {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in (comparing, results, answers, chain):
        module.add_commands(commands)
    return parser


def _with_values_joined(words: Sequence[str]) -> list[str]:
    """Write `--bins -5,0` as `--bins=-5,0`, since argparse takes such a list for an option."""
    joined: list[str] = []
    for word in words:
        if re.match(r"-\.?\d", word) and joined and re.fullmatch(r"--[\w-]+", joined[-1]):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def main(words: Sequence[str] | None = None) -> int:
    """Run a command. Bad input exits 2, and Ctrl-C exits 130."""
    if sys.stdout is None:
        # It is closed. Printing now fails as on a full disk, and no file takes its descriptor.
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = _with_values_joined(sys.argv[1:] if words is None else words)
    args = build_parser().parse_args(words)
    args.words = words
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            args.run(args)
        sys.stdout.flush()
    except InputError as error:
        note(f"bayesmc: {error}")
        return 2
    except KeyboardInterrupt:
        note("bayesmc: stopped")
        return 130
    except OSError as error:
        # Python would complain again when it flushes stdout at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # The reader has gone, as `head` does.
            return 141
        note(f"bayesmc: {error.filename or 'cannot print the result'}: {error.strerror or error}.")
        return 1
    return 0
