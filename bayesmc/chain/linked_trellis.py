"""A trellis whose nodes hold more than the unknown states, and so list their successors."""

from functools import cached_property

import numpy as np

from bayesmc.arrays import Ints
from bayesmc.chain import linked_passes
from bayesmc.chain.trellis import Trellis


class LinkedTrellis(Trellis):
    passes = linked_passes
    successors: Ints

    def _set_steps(self, at: Ints, first_nodes: Ints, sizes: Ints, first_links: Ints) -> None:
        """For the positions `at` [step], as `linked_passes` reads them."""
        codes, k = self.evidence.codes[at].astype(np.int64), self.dynamics.n_hidden
        n_links = k * np.where(codes < 0, self.dynamics.space.n_to, 1)
        out = np.where(codes < 0, np.searchsorted(self.gaps, at), -1)
        columns = [k * codes.clip(0), n_links, first_nodes, sizes, np.full(len(at), k), first_links]
        self.steps = np.column_stack([*columns, out])

    @property
    def n_choices(self) -> int:
        return len(self.steps)

    @property
    def _layout(self) -> tuple[Ints, ...]:
        return self.steps, self.stretches, self.places, self.successors

    def _room(self, until: int) -> int:
        is_needed = (self.stretches[:, until] > self.stretches[:, 0]).any()
        return len(self.places) + 1 if is_needed else 0

    @cached_property
    def width(self) -> int:
        k = self.dynamics.n_hidden
        n_answers = len(self.evidence) + len(self.gaps) * self.dynamics.space.n_to * k
        return self.table.width * k**2 + len(self.places) + n_answers
