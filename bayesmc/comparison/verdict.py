"""What a comparison shows, in sentences that claim no more than its standard errors allow."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from bayesmc.comparison import recommendation
from bayesmc.comparison.entry import RULED_OUT
from bayesmc.comparison.labels import LabelTest
from bayesmc.comparison.noise import errors, within_noise
from bayesmc.comparison.search import Search
from bayesmc.data.states import join_words
from bayesmc.inference.criteria import GOOD_K

if TYPE_CHECKING:
    from bayesmc.comparison.result import Comparison

# BIC is a large-sample rule. With fewer observations a parameter, its penalty is far too heavy.
OBSERVATIONS_PER_PARAMETER = 10


@dataclass(frozen=True)
class Verdict:
    """The model to use, each criterion's first choice, and the sentences that say why.

    Attributes
    ----------
    recommended, order
        Of LOO's choice and the models `within_noise` of it, the one with the shortest memory, and
        then the fewest effective parameters; without posteriors, BIC's choice. And its longest lag.
        Whether it has a label that is fixed per sequence follows a test of whole sequences.
    memory
        Its memory in a few words.
    summary
        The `sentences` that say what to use, what that means, and what could not be ranked.
    """

    recommended: str | None
    order: int | None
    bic: str | None
    loo: str | None
    waic: str | None
    within_noise: tuple[str, ...]
    sentences: tuple[str, ...]
    memory: str = ""
    summary: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def reach_verdict(result: "Comparison") -> Verdict:
    table, models, options, search = result.table, result.models, result.options, result.search
    ranked, bic = _ranked(table), _first(-table["bic"])
    loo, waic = _first(ranked["elpd_loo"]), _first(ranked["elpd_waic"])
    close, near = within_noise(ranked)[1:], list(result.shortlist or within_noise(ranked))
    memories = {name: recommendation.memory(model, result.counts) for name, model in models.items()}
    chosen = bic
    if loo is not None:
        near = recommendation.with_labels(near, models, result.label_tests)
        chosen = recommendation.simplest(ranked.loc[near], models, memories)
    if chosen is None and len(table) == 1 and not options.posterior:
        chosen = str(table.index[0])
    order, memory, sentences, is_weighted = None, "", [], result.counts.is_weighted
    if chosen is not None:
        order, memory = models[chosen].order, recommendation.reach(models[chosen], memories[chosen])
        sentences.append(recommendation.advice(chosen, models[chosen], memories[chosen]))
    if chosen is not None and loo is not None:
        compared = {name: models[name] for name in ranked.index}
        sentences += recommendation.on_labels(result.label_tests)
        found, not_found = recommendation.on_groups(chosen, near, compared, result)
        sentences += found
        sentences += recommendation.on_shorter_memory(chosen, ranked, memories)
        sentences += recommendation.on_longer_memory(
            memories[chosen], list(compared.values()), search
        )
        n_leading = len(sentences)
        sentences += not_found
        sentences += _loo(
            ranked, close, options.leave_out, result.label_tests if chosen != loo else ()
        )
        sentences += _bic(table, near, is_weighted)
        sentences += _agreement(ranked, bic, loo, waic, close, chosen)
        # A flat prior says little of the default one, so this is told only where it was asked for.
        if options.sensitivity or options.concentration is not None:
            sentences += _priors(ranked, result.sensitivity)
    else:
        sentences += _bic_alone(table, bic, search, is_weighted)
        if chosen is not None and search is not None and order == search.deepest:
            sentences += recommendation.on_longer_memory(memories[chosen], [models[chosen]], search)
        n_leading = len(sentences)
    summary = (*sentences[:n_leading], *_not_converged(table))
    sentences += [*_cautions(table), *_held_out(table)]
    return Verdict(chosen, order, bic, loo, waic, close, tuple(sentences), memory, summary)


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    """The models that LOO ranks, the best first, with the standard `error` of each one's loss."""
    table = table.reindex(
        columns=table.columns.union(["rank", "elpd_loo", "elpd_waic", "elpd_diff", "dse"])
    )
    ranked = table[table["rank"].notna()].sort_values("rank")
    return ranked.assign(error=errors(ranked))


def _first(scores: pd.Series) -> str | None:
    return str(scores.idxmax()) if scores.notna().any() else None


def _bic_alone(
    table: pd.DataFrame, bic: str | None, search: Search | None, is_weighted: bool
) -> list[str]:
    """Without posteriors, the search still says which model predicts best."""
    leaders = [search.leader] if search and search.leader else []
    sentences = ["That is BIC's choice. No posterior checks how well it predicts."] if bic else []
    sentences += _bic(table, leaders, is_weighted)
    if leaders and bic not in leaders:
        sentences.append(f"The search found that {leaders[0]} predicts better. Compare posteriors.")
    return sentences


def _bic(table: pd.DataFrame, leaders: list[str], is_weighted: bool) -> list[str]:
    """`leaders` are the models that are known to predict best, if any are."""
    ordered = table["bic"].dropna().sort_values(kind="stable")
    if len(ordered) < 2:
        return [f"{name} is the only model with a BIC." for name in ordered.index]
    (best, second), margin = ordered.index[:2], ordered.iloc[1] - ordered.iloc[0]
    opening = f"BIC prefers {best}, by {margin:,.1f} over {second}"
    if is_weighted:
        return [f"{opening}, but with survey weights BIC is no measure of evidence."]
    rivals = table.loc[[best, second, leaders[0]]] if leaders else table
    is_large = OBSERVATIONS_PER_PARAMETER * rivals["n_params"] > rivals["n_obs"]
    if len(large := rivals.index[is_large].unique()):
        return [
            f"{opening}, but BIC is not reliable here: there are under "
            f"{OBSERVATIONS_PER_PARAMETER} observations for each parameter of {join_words(large)}."
        ]
    if leaders and best not in leaders:
        return [f"{opening}."]
    # The scale of Kass and Raftery (1995).
    grades = {10: "very strong", 6: "strong", 2: "positive", 0: "next to no"}
    return [
        f"{opening}: {next(word for least, word in grades.items() if margin >= least)} evidence."
    ]


def _loo(
    ranked: pd.DataFrame, close: tuple[str, ...], leave_out: str, tests: Iterable[LabelTest]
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
            f"{ranked['error'].iloc[1]:,.1f}). The difference is real: {rule}."
        ]
    if any(test.loser == best or (test.matters and test.larger in worse) for test in tests):
        return [f"LOO ranks {best} first, but the test of whole sequences decides on a label."]
    if leave_out == "sequence":
        sentences.append("LOO and WAIC leave out whole sequences here, for every model.")
    return sentences


def _agreement(
    ranked: pd.DataFrame,
    bic: str | None,
    loo: str,
    waic: str | None,
    close: tuple[str, ...],
    chosen: str | None,
) -> list[str]:
    if len(ranked) == 1:
        return []
    sentences = [] if waic == loo else [f"WAIC ranks {waic} first."]
    if bic == loo == chosen:
        sentences.append(f"BIC and LOO agree on {loo}.")
    elif bic == chosen and bic in close:
        sentences.append(
            f"BIC and LOO name different models, but {bic} is within noise of {loo} by LOO, so "
            f"{bic} suits both."
        )
    elif bic in ranked.index and bic not in (loo, chosen, *close):
        why = (
            f"{loo} has no BIC"
            if pd.isna(ranked["bic"][loo])
            else "BIC seeks the smallest true model, and LOO the best predictions"
        )
        sentences.append(f"BIC and LOO disagree: {loo} predicts clearly better than {bic}. {why}.")
    return sentences


def _priors(ranked: pd.DataFrame, sensitivity: pd.DataFrame) -> list[str]:
    """Whether the prior changes the winner among the models that were all run under each."""
    scores = sensitivity.loc[ranked.index.intersection(sensitivity.index, sort=False)]
    scores = scores.astype(float).dropna(axis=1)
    if len(scores) < 2 or scores.empty:
        return []
    leader, first = scores.index[0], scores.idxmax()

    def levels(name: str) -> str:
        return join_words(f"{level:.3g}" for level in first.index[first == name])

    among = "" if len(scores) == len(ranked) else f" among {join_words(sorted(scores.index))}"
    if (first == leader).all():
        return [f"{leader} stays first{among} under concentrations of {levels(leader)}."]
    changes = "; ".join(f"{name} at {levels(name)}" for name in first.unique() if name != leader)
    lead = (scores.max() - scores.loc[leader]).max()
    return [
        f"The winner{among} changes with the prior's concentration: {changes}, by up to "
        f"{lead:,.1f} over {leader}."
    ]


def _cautions(table: pd.DataFrame) -> list[str]:
    if "rank" not in table:
        return []
    sentences = []
    if len(behind := table.index[table["loo_method"].eq(RULED_OUT)]):
        sentences.append(
            f"{join_words(behind)} {'was' if len(behind) == 1 else 'were'} ruled out without "
            "sampling: the maximum likelihood leaves no hope of the best LOO."
        )
    sentences += _not_converged(table)
    if len(rough := table.index[table["pareto_k_max"] > GOOD_K]):
        sentences.append(
            f"LOO is only approximate for {join_words(rough)}, where a Pareto k is above {GOOD_K}."
        )
    return sentences


def _not_converged(table: pd.DataFrame) -> list[str]:
    if "converged" not in table or not len(failed := table.index[table["converged"].eq(False)]):
        return []
    return [f"Not ranked, since the sampler did not converge: {join_words(failed)}."]


def _held_out(table: pd.DataFrame) -> list[str]:
    if "holdout_score" not in table or (best := _first(table["holdout_score"])) is None:
        return []
    score = table["holdout_score"].max()
    return [f"On the held-out positions {best} scores highest, {score:.4f} per position."]
