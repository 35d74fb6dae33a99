"""Accelerated EM from many starts at once."""

from collections.abc import Callable

import numpy as np

from bayesmc.arrays import Floats

type Step = Callable[[Floats], tuple[Floats, Floats]]

# Starts that end this close in every parameter found the same mode.
_SAME = 1e-3
# Modes this close in log density are the same one under other labels.
SAME_HEIGHT = 0.01
# A start is dropped if this many more rounds at its present gain would leave it this far behind.
_ROUNDS_AHEAD, _HOPELESS = 1e4, 30
# Added to expected counts: it keeps every entry alive, and leaves a row without data uniform.
FLOOR = 1e-100
# A mode this far below the best, in log density, holds too little mass to start a chain.
_MINOR = 7.0


def maximise(
    step: Step, starts: Floats, rounds: int = 2000, tolerance: float = 1e-9
) -> list[tuple[float, Floats]]:
    """The distinct maxima that EM reaches from `starts` [start, parameter], best first.

    `step` maps points [start, parameter] of probabilities to the next points and to the objective
    at the given ones [start]. Each round extrapolates two steps (SQUAREM, Varadhan and Roland
    2008) and keeps the result only where it is no worse. A start is done once a round gains less
    than `tolerance`.
    """
    points, values = starts, np.full(len(starts), -np.inf)
    longest = np.full((len(starts), 1), 4.0)
    found: list[tuple[float, Floats]] = []
    for _ in range(rounds):
        first = step(points)[0]
        second, plain = step(first)
        change, curve = first - points, second - 2 * first + points
        length = np.sqrt((change**2).sum(1) / ((curve**2).sum(1) + 1e-300))[:, None].clip(
            1, longest
        )
        # No entry may fall by more than a factor of 10, since EM cannot come back from 0.
        leap = np.maximum(points + 2 * length * change + length**2 * curve, second / 10)
        landed, leapt = step(step(leap)[0])
        better = (leapt >= plain)[:, None]
        points = np.where(better, landed, second)
        longest = np.where(better, np.maximum(longest, 4 * length), np.maximum(1, length / 4))
        gain, values = np.fmax(leapt, plain) - values, np.fmax(leapt, plain)

        done = gain < tolerance + 1e-14 * np.abs(values)
        found += [(float(values[i]), points[i]) for i in np.flatnonzero(done)]
        best = max([values.max(), *(value for value, _ in found)])
        # Starts that cannot catch up, or that follow a better one, are dropped.
        going = ~done & (values + _ROUNDS_AHEAD * gain + _HOPELESS > best)
        leaders = [point for _, point in found]
        for i in np.argsort(-values):
            if going[i]:
                going[i] = _is_new(points[i], leaders)
                leaders.append(points[i])
        if not going.any():
            break
        points, values, longest = points[going], values[going], longest[going]
    else:
        found += list(zip(values.tolist(), points, strict=True))
    distinct: list[tuple[float, Floats]] = []
    for value, point in sorted(found, key=lambda mode: -mode[0]):
        if _is_new(point, [other for _, other in distinct]):
            distinct.append((value, point))
    return distinct


def _is_new(point: Floats, others: list[Floats]) -> bool:
    return not others or bool(np.abs(np.array(others) - point).max(axis=1).min() > _SAME)


def major_modes[Mode](modes: list[tuple[float, Mode]]) -> list[Mode]:
    """Those of `modes`, each with its log density, that hold real mass; the highest first."""
    ordered = sorted(modes, key=lambda pair: -pair[0])
    return [mode for height, mode in ordered if not height < ordered[0][0] - _MINOR]


def distinct_modes[Mode](modes: list[tuple[float, Mode]]) -> list[tuple[float, Mode]]:
    """The best first, and only one of those that are the same under other labels."""
    kept: list[tuple[float, Mode]] = []
    for height, point in sorted(modes, key=lambda mode: -mode[0]):
        if not kept or kept[-1][0] - height > SAME_HEIGHT:
            kept.append((height, point))
    return kept
