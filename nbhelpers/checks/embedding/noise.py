"""Tells a wrong label from a sample that is merely hard, by the margins of all samples.

Where classes overlap, the margins thin out past 0 as the tail of a normal distribution does. A wrong label strikes at
random, so its margin is that of an ordinary sample with the sign changed, far beyond that tail.
"""

import math
from statistics import NormalDist

import numpy as np

CLEAR = 0.6
"""As a share of the median margin. A wrong label is inferred only from samples that are at least so far off."""
FALSE_ALARM_CHANCE = 0.002
_NORMAL, _WINDOW, _ROUNDS = NormalDist(), 0.1, 6


class Margins:
    def __init__(self, margins: np.ndarray) -> None:
        self._all = np.sort(margins)
        self._right = self._all[self._all >= 0]
        self.typical = float(np.median(self._right)) if len(self._right) else math.inf

    def show_wrong_labels(self) -> bool:
        """Whether far more samples are far off than any overlap of the classes explains."""
        if self.typical < 0.25:  # the vectors say little of the classes
            return False
        off = -self._all[: self._count_below(-0.45 * self.typical)]
        nearer = np.searchsorted(np.sort(np.abs(self._all)), np.minimum(off, 0.45 * self.typical))
        if (np.arange(len(off)) >= nearer).any():
            return True  # an overlap would put more samples near 0 than beyond
        # If hardly any sample is misclassified, a margin near minus the median is a wrong label, not a hard sample.
        off_by_far = self._count_below(-0.85 * self.typical)
        if off_by_far > np.count_nonzero((off < 0.85 * self.typical) & (off > 0.55 * self.typical)) and (
            self._count_below(0) - off_by_far < 0.015 * len(self._all)
        ):
            return True
        for depth in (share * self.typical for share in (CLEAR, 0.8, 1)):
            # The tail is fitted without them, or a few wrong labels in a small set would pass for a wide overlap.
            found = self._count_below(-depth)
            expected = float(self._hard_below(np.array([-depth]), found)[0])
            if found >= max(3 * expected, 3) and _poisson_tail(found, expected) < FALSE_ALARM_CHANCE:
                return True
        return False

    def wrong_labels(self) -> float:
        """Estimates their number. It iterates, since the tail is fitted to the samples that are not among them."""
        depth = float(np.quantile(self._right, 0.25))
        wrong = float(self._count_below(-depth))
        for _ in range(_ROUNDS):
            wrong = max(self._count_below(-depth) - float(self._hard_below(np.array([-depth]), wrong)[0]), 0) / 0.75
        return wrong

    def hard_near(self, margins: np.ndarray, wrong: float) -> np.ndarray:
        """How many samples with the right label are expected to have about this margin, as a share of all."""
        lower, upper = (self._hard_below(margins + side * _WINDOW, wrong) for side in (-1, 1))
        return (upper - lower) / len(self._all)

    def wrong_near(self, margins: np.ndarray, wrong: float) -> np.ndarray:
        """The same for those with a wrong label."""
        depths = np.minimum(-margins, self.typical)
        counts = np.searchsorted(self._right, depths + _WINDOW) - np.searchsorted(self._right, depths - _WINDOW)
        return wrong * (counts + 0.5) / len(self._right) / len(self._all)

    def _count_below(self, margin: float) -> int:
        return int(np.searchsorted(self._all, margin))

    def _hard_below(self, margins: np.ndarray, wrong: float) -> np.ndarray:
        """The expected number of right labels below each margin, by a normal tail fitted to two quantiles near 0."""
        misclassified = max(self._count_below(0) - wrong, 0.3)
        size, further = misclassified + len(self._right), int(min(max(3 * misclassified, 10), len(self._right) / 2))
        at_zero, beyond = (_NORMAL.inv_cdf(count / size) for count in (misclassified, misclassified + further + 0.5))
        slope = (beyond - at_zero) / max(float(self._right[further]), 1e-6)
        return size * np.array([math.erfc(-(at_zero + slope * each) / math.sqrt(2)) / 2 for each in margins.tolist()])


def _poisson_tail(found: int, expected: float) -> float:
    """A bound on the chance of so many or more, for a count well above what is expected."""
    return 2 * math.exp(found * math.log(expected + 1e-300) - expected - math.lgamma(found + 1))
