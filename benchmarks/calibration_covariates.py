"""Do intervals and tests hold their level? `python -m benchmarks.calibration_covariates [RUNS]`.

The first study is simulation-based calibration of models with covariates. In the others, sequences
differ from one another, and a label that is fixed for each does or does not matter.
"""

import sys

import numpy as np

import bayesmc as bmc
from bayesmc.arrays import softmax
from benchmarks.calibration import STATES, Study, tensor_from_prior
from benchmarks.harness import real_data

FAMILIES = (bmc.MC(1), bmc.MTD(2), bmc.MTDg(2), bmc.JPD(2))
N_SEQUENCES, LENGTH = 60, 12


def one_run(family: bmc.Model, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """The truth's ranks for P(next = s) after a run of s, at one value of both covariates."""
    tensor, order = tensor_from_prior(family, rng), family.order
    slopes = rng.normal(0, 2.5, (STATES, STATES, 2)) * (1 - np.eye(STATES))[..., None]
    arm, age = np.arange(N_SEQUENCES) % 2, rng.normal(size=N_SEQUENCES)

    def rows(pasts: np.ndarray, own_arm: np.ndarray, own_age: np.ndarray) -> np.ndarray:
        terms = np.column_stack([own_arm - 0.5, (own_age - age.mean()) / (2 * age.std())])
        return softmax(
            np.log(tensor[*pasts.T]) + np.einsum("njk,nk->nj", slopes[pasts[:, -1]], terms)
        )

    codes = rng.integers(STATES, size=(N_SEQUENCES, LENGTH))
    for t in range(order, LENGTH):
        sums = rows(codes[:, t - order : t], arm, age).cumsum(axis=1)[:, :-1]
        codes[:, t] = (sums < rng.random((N_SEQUENCES, 1))).sum(axis=1)
    data = bmc.Sequences(codes, range(STATES)).replace(per_sequence={"arm": arm, "age": age})
    model = family.replace(covariates="arm + age", concentration=1)
    post = model.sample(data, 500, tune=500, chains=2, random_seed=rng, progressbar=False)
    pasts = np.repeat(np.arange(STATES)[:, None], order, axis=1)
    truth = rows(pasts, np.ones(STATES), np.full(STATES, 0.5)).diagonal()
    draws = [post.predict(list(past), arm=1, age=0.5).sel(state=past[0]) for past in pasts]
    return np.array(
        [float((d < t).mean()) for d, t in zip(draws, truth, strict=True)]
    ), post.converged


def study(family: bmc.Model, runs: int) -> Study:
    return Study.of(lambda rng: one_run(family, rng), runs)


def shuffled_label(data: bmc.Sequences, runs: int, with_effects: bool = True) -> dict[str, float]:
    """How often 95% intervals exclude no effect, when mvad's `male` is shuffled over its people."""
    rng, excluded = np.random.default_rng(0), {}
    for _ in range(runs):
        shuffled = data.replace(
            per_sequence={"male": rng.permutation(np.asarray(data.per_sequence["male"]))}
        )
        options = {"random_seed": rng, "progressbar": False}
        gaps = (
            bmc.MC(1, by="male")
            .sample(shuffled, **options)
            .group_difference("yes", "no", prob=0.95)
        )
        found = {"difference": (gaps["lower"] > 0) | (gaps["upper"] < 0)}
        found["difference in staying jobless"] = found["difference"]["joblessness", "joblessness"]
        if with_effects:
            effects = bmc.MC(1, covariates="male").sample(shuffled, **options).effects(prob=0.95)
            found["effect"] = (effects["lower"] > 1) | (effects["upper"] < 1)
            found["effect on finding work"] = found["effect"]["joblessness", "employment"]
        for name, flags in found.items():
            excluded.setdefault(name, []).append(np.mean(flags))
    return {name: float(np.mean(shares)) for name, shares in excluded.items()}


def animals(rng: np.random.Generator, shift: float, likeness: float | None) -> bmc.Sequences:
    """12 animals, 6 behaviours, 40 events each. Treatment moves `shift` in two rows.

    With a `likeness`, each animal's rows are Dirichlet about its group's, with that total.
    """
    control = rng.dirichlet(np.full(6, 2), 6)
    treated = control.copy()
    for row in treated[:2]:
        gainer = row.argmin()
        row *= 1 - shift / (1 - row[gainer])
        row[gainer] += 1 - row.sum()
    lists = []
    for rows in [control] * 6 + [treated] * 6:
        own = rows if likeness is None else [rng.dirichlet(likeness * row) for row in rows]
        lists += bmc.MarkovChain(own).simulate(40, random_seed=rng).to_lists()
    return bmc.Sequences(lists).replace(per_sequence={"treatment": np.repeat(["no", "yes"], 6)})


def grouped_share(runs: int, shift: float, likeness: float | None = None) -> float:
    """How often `compare` recommends the model that has the treatment."""
    rng, names = np.random.default_rng(0), ["MC1", "MC1(by=treatment)"]
    results = (
        bmc.compare(animals(rng, shift, likeness), names, random_seed=rng, progressbar=False)
        for _ in range(runs)
    )
    return float(np.mean([result.verdict.recommended != "MC1" for result in results]))


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    for shift, likeness in ((0.35, None), (0.35, 30), (0, None), (0, 30), (0, 5)):
        share = grouped_share(5 * runs, shift, likeness)
        print(f"animals, shift {shift}, likeness {likeness}: grouped in {share:.1%}", flush=True)
    mvad = bmc.read(real_data("mvad.csv"), columns="Jul.93:Jun.99")
    for name, share in shuffled_label(mvad, runs).items():
        print(f"mvad, shuffled label, {name}: excluded in {share:.1%}", flush=True)
    for family in FAMILIES:
        found = study(family, runs)
        print(
            f"{family.name}: {found.converged} of {runs} converged, coverage {found.coverage:.1%}, "
            f"uniformity p {found.uniformity:.2g}, {'passes' if found.passes else 'fails'}",
            flush=True,
        )
