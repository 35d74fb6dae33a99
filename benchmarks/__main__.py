"""Measure the table of docs/speed.md: `python -m benchmarks [GROUP ...]`."""

import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import against_peers, against_pymc, covariates, everyday, hidden, scaling
from benchmarks.harness import HEADER, Unavailable, hardware

GROUPS = {
    group.__name__: group
    for group in (
        against_pymc.paper,
        everyday.files,
        everyday.start_up,
        against_pymc.wind,
        against_pymc.msnbc,
        against_peers.deeptime,
        against_peers.mtdlearn,
        covariates.statsmodels,
        covariates.per_observation,
        covariates.factors,
        hidden.hmmlearn,
        hidden.scan,
        scaling.length,
        scaling.short_sequences,
        scaling.reading,
        scaling.billion,
    )
}

parser = ArgumentParser(description=__doc__)
parser.add_argument("groups", nargs="*", choices=list(GROUPS), help="by default, all")
chosen = parser.parse_args().groups or GROUPS
print(f"Measured on {hardware()}.\n\n{HEADER}", flush=True)
for name in chosen:
    with TemporaryDirectory() as scratch:
        try:
            for row in GROUPS[name](Path(scratch)):
                print(row, flush=True)
        except Unavailable as reason:
            print(f"Skipped {name}: {reason}.", file=sys.stderr)
