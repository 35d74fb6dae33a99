"""Save a result of every family, with its answers: `python tests/storage/samples.py FOLDER`.

Run at the last commit that writes a format, it makes the files that later versions must open.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayesmc as bmc

MODELS = {
    "mc": bmc.MC(2),
    "mc_prior": bmc.MC(1, concentration=[1, 2, 3]),
    "mc_zeros": bmc.MC(1, forbidden=[("a", "c")]),
    "mc_by_site": bmc.MC(1, by="site"),
    "mc_by_dose": bmc.MC(1, by="dose"),
    "mc_by_position": bmc.MC(1, by="position"),
    "mc_learned": bmc.MC(2, concentration="learn"),
    "mc_pooled": bmc.MC(1, by="site", pooling="partial"),
    "backoff": bmc.Backoff(2),
    "mtd": bmc.MTD(2),
    "mtdg": bmc.MTDg(lags=[1, 3]),
    "jpd": bmc.JPD(2, forbidden=[("a", "c")]),
    "mixture": bmc.Mixture(bmc.MC(1), 2),
    "hmm": bmc.HMM(2, covariates="dose"),
    "mtd_gaps": bmc.MTD(2, gaps="sum"),
    "mc_covariates": bmc.MC(1, covariates="site + lead(dose) + bs(position, df=4)"),
    "mtd_covariates": bmc.MTD(2, covariates="log(duration) + season(position, 5)"),
}
SAMPLING = {"draws": 15, "tune": 100, "chains": 2, "random_seed": 1}
GROUPS = {"site": "north", "dose": "high", "position": 3}


def panel(**markers):
    """Twelve people, with a `site` that is fixed and a `dose` that changes in time."""
    rng = np.random.default_rng(0)
    rows = {"a": [0.6, 0.4, 0], "b": [0.2, 0.5, 0.3], "c": [0.4, 0.1, 0.5]}
    records = []
    for person in range(12):
        state = "abc"[person % 3]
        for time in range(10):
            dose = str(rng.choice(["low", "high"]))
            records.append((person, time, state, ["north", "south"][person % 2], dose))
            state = str(rng.choice(list("abc"), p=rows[state]))
    frame = pd.DataFrame(records, columns=["person", "time", "state", "site", "dose"])
    return bmc.read(frame, state="state", id="person", time="time", **markers)


def results():
    data = panel()
    for name, model in MODELS.items():
        yield f"{name}_fit", model.fit(data)
        yield f"{name}_posterior", model.sample(data, **SAMPLING)
    yield "mtd_weighted_fit", bmc.MTD(2).fit(bmc.Sequences(data, weights=np.arange(1, 13) / 3))
    yield "mc_pymc_fit", bmc.MC(1).fit(data, method="pymc")
    yield "mc_nuts_posterior", bmc.MC(1).sample(data, method="nuts", **SAMPLING)
    yield "mtd_signed_fit", bmc.MTD(2, negative_weights=True).fit(data)
    yield "mtd_sparse_posterior", bmc.MTD(3, sparse=True).sample(data, **SAMPLING)
    yield "jpd_paper_fit", bmc.JPD(2).fit(data, method="paper", steps=5)
    names = ["MC1", "MC2(concentration=0.5)", "MTD2", "Backoff2", "MC1(by=dose)", "MC1(by=site)"]
    yield "comparison", bmc.compare(panel(start=True, end=True), names, holdout=0.3, **SAMPLING)


def answers(result):
    """Parameters, draws, tables, and one-step predictions after contexts that occurred."""
    if isinstance(result, bmc.Comparison):
        table = result.table.select_dtypes("number")
        found = {f"table {column}": table[column].tolist() for column in table}
        found["sensitivity"] = result.sensitivity.values.tolist()
        for number, part in enumerate([*result.fits.values(), *result.posteriors.values()]):
            found |= {f"{number} {key}": value for key, value in answers(part).items()}
        return found
    # The first and last draws stand for the rest.
    ends = {"chain": [0, -1], "draw": [0, -1]} if isinstance(result, bmc.Posterior) else {}
    found = {name: array.isel(ends).values.tolist() for name, array in result.params.items()}
    names = [name.removeprefix("lead(").removesuffix(")") for name in result.model.groupings]
    group = {name: GROUPS[name] for name in names if name in GROUPS}
    found["predict"] = result.predict(list("aab"), **group).isel(ends).values.tolist()
    found["predict_many"] = result.predict_many([list("aab"), list("bbc")], **group).values.tolist()
    found["score"] = result.score(panel())
    if isinstance(result, bmc.Posterior):
        return found | {"loo": result.loo().elpd, "waic": result.waic().elpd}
    return found | {"log_likelihood": result.log_likelihood, "bic": result.bic}


if __name__ == "__main__":
    warnings.simplefilter("ignore", bmc.ConvergenceWarning)
    folder, lines = Path(sys.argv[1]), []
    for name, result in results():
        result.save(folder / f"{name}.nc")
        lines.append(f"{json.dumps(name)}: {json.dumps(answers(bmc.load(folder / f'{name}.nc')))}")
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
