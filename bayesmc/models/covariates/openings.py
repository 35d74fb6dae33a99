"""How the first state of a sequence depends on its covariates."""

import numpy as np

from bayesmc.arrays import Floats, Ints, normalised, softmax
from bayesmc.data.counts import Counts
from bayesmc.data.states import label_index
from bayesmc.inference.logistic import RIDGE, fit_logistic
from bayesmc.models.covariates.design import PRIOR_SD, Design


class OpeningRegression:
    """A multinomial logit of the first states on the terms of `design`, under the same prior."""

    def __init__(self, design: Design, counts: Counts) -> None:
        from scipy.sparse import csr_array

        self.design, boundaries = design, counts.boundaries
        # The position and the duration are the same at every opening.
        self.constant = [at for at, key in enumerate(design.keys) if key not in boundaries.groups]
        patterns = np.zeros((len(boundaries.openings), len(design.keys)), dtype=np.int64)
        for at, key in enumerate(design.keys):
            if at not in self.constant:
                patterns[:, at] = design.levels[key].get_indexer(
                    label_index(boundaries.groups[key])
                )
        first = boundaries.openings[:, :1].max(axis=1, initial=-1)
        known = (first >= 0) & (patterns >= 0).all(axis=1)
        weights, terms = boundaries.opening_weights[known], self._terms(patterns[known])
        table = np.zeros((len(weights), counts.space.n_to))
        table[np.arange(len(table)), first[known]] = weights
        self.is_seen, self.n = table.any(axis=0), weights.sum()
        if self.is_seen.sum() < 2:
            return
        ridge = np.append(RIDGE, np.full(len(design.terms), PRIOR_SD**-2))
        table = table[:, self.is_seen]
        self.shares = normalised(table.sum(axis=0))
        self.theta = fit_logistic(
            csr_array(terms), table, np.ones(table.shape, bool), ridge[:, None]
        )
        self.covariance = np.linalg.inv((terms.T * weights) @ terms + np.diag(ridge))

    def _terms(self, patterns: Ints) -> Floats:
        patterns = patterns.astype(np.int64)
        patterns[:, self.constant] = self.design.patterns[0, self.constant]
        return np.column_stack([np.ones(len(patterns)), self.design.rows(patterns)])

    def factors(self, patterns: Ints) -> tuple[Floats, Floats]:
        """How many times as likely each first state is [n, to_state] as among all sequences.

        And the share [n] of those sequences that the estimate is worth.
        """
        factors, worth = np.ones((len(patterns), len(self.is_seen))), np.ones(len(patterns))
        if self.is_seen.sum() > 1:
            terms = self._terms(patterns)
            factors[:, self.is_seen] = softmax(terms @ self.theta) / self.shares
            worth = 1 / (self.n * ((terms @ self.covariance) * terms).sum(axis=1))
        return factors, worth
