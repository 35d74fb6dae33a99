"""What a comparison shows, in sentences that claim no more than its standard errors allow."""

from dataclasses import dataclass

import pandas as pd

from bayesmc.data.states import join_words
from bayesmc.inference.criteria import GOOD_K

# Two models differ when their elpd does by more than this, and by more than two standard errors.
LEAST_DIFFERENCE = 4.0


@dataclass(frozen=True)
class Verdict:
    """Each criterion's first choice, the models within noise of LOO's, and the sentences."""

    bic: str | None
    loo: str | None
    waic: str | None
    within_noise: tuple[str, ...]
    sentences: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def reach_verdict(table: pd.DataFrame, sensitivity: pd.DataFrame, leave_out: str) -> Verdict:
    bic = _first(-table["bic"])
    sentences = _bic(table)
    loo = waic = None
    close: tuple[str, ...] = ()
    if "rank" in table:
        ranked = table[table["rank"].notna()].sort_values("rank")
        loo, waic = _first(ranked["elpd_loo"]), _first(ranked["elpd_waic"])
        if loo is not None:
            error = ranked.get("dse_sequence", ranked["dse"])
            loss = -ranked["elpd_diff"]
            worse = (loss > LEAST_DIFFERENCE) & (loss > 2 * error)
            close = tuple(ranked.index[~worse][1:])
            sentences += _loo(ranked, close, error, leave_out)
            sentences += _agreement(ranked, bic, loo, waic, close)
            sentences += _priors(ranked, sensitivity, loo)
        sentences += _cautions(table)
    if "holdout_score" in table and (best := _first(table["holdout_score"])) is not None:
        score = table["holdout_score"].max()
        sentences.append(
            f"On the held-out positions {best} scores highest, {score:.4f} per position."
        )
    return Verdict(bic, loo, waic, close, tuple(sentences))


def _first(scores: pd.Series) -> str | None:
    return str(scores.idxmax()) if scores.notna().any() else None


def _bic(table: pd.DataFrame) -> list[str]:
    ordered = table["bic"].dropna().sort_values(kind="stable")
    if len(ordered) < 2:
        return [f"{name} is the only model with a BIC." for name in ordered.index]
    (best, second), margin = ordered.index[:2], ordered.iloc[1] - ordered.iloc[0]
    # The scale of Kass and Raftery (1995).
    grades = {10: "very strong", 6: "strong", 2: "positive", 0: "next to no"}
    grade = next(word for least, word in grades.items() if margin >= least)
    sentences = [f"BIC prefers {best}, by {margin:,.1f} over {second}: {grade} evidence."]
    if len(swamped := table.index[table["n_params"] > table["n_obs"]]):
        sentences.append(
            f"BIC is not reliable for {join_words(swamped)}, where the parameters outnumber the "
            "observations."
        )
    return sentences


def _loo(
    ranked: pd.DataFrame, close: tuple[str, ...], error: pd.Series, leave_out: str
) -> list[str]:
    best = ranked.index[0]
    if len(ranked) == 1:
        return [f"{best} is the only model that LOO can rank."]
    rule = "more than 4 and more than two standard errors"
    if "dse_sequence" in ranked:
        rule += " clustered by sequence"
    worse = [name for name in ranked.index[1:] if name not in close]
    if close:
        sentences = [
            f"LOO ranks {best} first, but cannot separate it from {join_words(close)}: a real "
            f"difference would be {rule}."
        ]
        if worse:
            sentences.append(
                f"{join_words(worse)} {'is' if len(worse) == 1 else 'are'} clearly worse."
            )
    else:
        lead = -ranked["elpd_diff"].iloc[1]
        sentences = [
            f"LOO prefers {best}, by {lead:,.1f} over {worse[0]} (standard error "
            f"{error.iloc[1]:,.1f}). The difference is real: {rule}."
        ]
    if leave_out == "sequence":
        sentences.append("LOO and WAIC leave out whole sequences here, for every model.")
    return sentences


def _agreement(
    ranked: pd.DataFrame, bic: str | None, loo: str, waic: str | None, close: tuple[str, ...]
) -> list[str]:
    if len(ranked) == 1:
        return []
    sentences = [f"WAIC {'also ranks' if waic == loo else 'ranks'} {waic} first."]
    if bic == loo:
        sentences.append(f"BIC and LOO agree on {loo}.")
    elif bic in close:
        sentences.append(
            f"BIC and LOO name different models, but {bic} is within noise of {loo} by LOO, so "
            f"{bic} suits both."
        )
    elif bic in ranked.index:
        why = (
            f"{loo} has no BIC"
            if pd.isna(ranked["bic"][loo])
            else "BIC seeks the smallest true model, and LOO the best predictions"
        )
        sentences.append(f"BIC and LOO disagree: {loo} predicts clearly better than {bic}. {why}.")
    return sentences


def _under_each_prior(ranked: pd.DataFrame, sensitivity: pd.DataFrame) -> pd.DataFrame:
    """`elpd_loo` [model, concentration]; models that were not varied keep theirs."""
    varied = sensitivity.reindex(ranked.index)
    kept = ~varied.index.isin(sensitivity.index)
    varied.loc[kept] = ranked.loc[kept, ["elpd_loo"] * varied.shape[1]].to_numpy()
    return varied.astype(float).dropna(axis=1, how="all")


def _priors(ranked: pd.DataFrame, sensitivity: pd.DataFrame, loo: str) -> list[str]:
    fixed = ~ranked.index.isin(sensitivity.index)
    if fixed.all() or len(ranked) == 1:
        return []
    scores = _under_each_prior(ranked, sensitivity)
    first = scores.idxmax()

    def levels(name: str) -> str:
        return join_words(f"{level:.3g}" for level in first.index[first == name])

    if (first == loo).all():
        sentence = f"{loo} stays first under concentrations of {levels(loo)}."
    else:
        changes = "; ".join(f"{name} at {levels(name)}" for name in first.unique() if name != loo)
        sentence = f"The winner changes with the prior's concentration: {changes}"
        lead = (scores.max() - scores.loc[loo]).max()
        sentence += f", by up to {lead:,.1f} over {loo}." if lead > 0 else "."
    if fixed.any():
        sentence += f" Only the prior of {join_words(sorted(ranked.index[~fixed]))} was varied."
    return [sentence]


def _cautions(table: pd.DataFrame) -> list[str]:
    sentences = []
    if len(failed := table.index[table["converged"].eq(False)]):
        sentences.append(f"Not ranked, since the sampler did not converge: {join_words(failed)}.")
    if len(rough := table.index[table["pareto_k_max"] > GOOD_K]):
        sentences.append(
            f"LOO is only approximate for {join_words(rough)}, where a Pareto k is above {GOOD_K}."
        )
    return sentences
