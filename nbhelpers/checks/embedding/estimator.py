"""Predicts each sample's class from all the other samples, by kernel ridge regression.

For this model, what it would predict without a sample has a closed form, so no folds have to be trained.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

LANDMARKS, _TRIED_ON, _AT_ONCE = 1500, 500, 4096
_WIDTHS, _PENALTIES = (0.1, 0.5, 1.5), (0.05, 0.2, 1, 10)
"""A wide kernel is nearly linear, which suits a backbone's vectors. A narrow one suits pixels."""


class Predictions(NamedTuple):
    rival: np.ndarray
    """For each sample, the likeliest class but its own."""
    margin: np.ndarray
    """By how much its own class beats that one. Around 1 for a clear sample, and around -1 for a wrong label."""


class Estimator:
    def __init__(self, vectors: np.ndarray, codes: np.ndarray) -> None:
        self._vectors, self._codes, self._classes = vectors, codes, int(codes.max()) + 1
        order = np.random.default_rng(0).permutation(len(codes))
        self._width, self._penalty = self._tuned(order[:_TRIED_ON])
        self._landmarks = vectors[order[:LANDMARKS]].astype(np.float32)
        # Nyström's features, whose products are the kernel.
        kernel = _kernel(self._landmarks, self._landmarks, self._width).astype(float)
        self._whitening = np.linalg.inv(np.linalg.cholesky(kernel + 2e-3 * np.eye(len(kernel)))).T.astype(np.float32)

    def predict(self, trusted: np.ndarray) -> Predictions:
        """It learns only from the trusted samples."""
        gram, sums = np.eye(len(self._landmarks)), np.zeros((len(self._landmarks), self._classes))
        weights = self._weights(self._codes, trusted)
        for part, features in self._features():
            # What the landmarks do not capture of a sample counts as noise, as in a sparse Gaussian process.
            weights[part] /= self._penalty + (1 - (features**2).sum(axis=1)).clip(0)
            weighted = features * np.sqrt(weights[part, None])
            gram += weighted.T @ weighted
            sums += weighted.T @ (self._targets(self._codes[part]) * np.sqrt(weights[part, None]))
        inverse = np.linalg.inv(gram)
        coefficients, inverse = (inverse @ sums).astype(np.float32), inverse.astype(np.float32)
        rivals, margins = np.zeros(len(trusted), np.intp), np.zeros(len(trusted))
        for part, features in self._features():
            leverage = (np.einsum("ij,ij->i", features @ inverse, features) * weights[part]).clip(0, 0.999)[:, None]
            scores = (features @ coefficients - leverage * self._targets(self._codes[part])) / (1 - leverage)
            rivals[part], margins[part] = _margins(scores, self._codes[part])
        return Predictions(rivals, margins)

    def _weights(self, codes: np.ndarray, trusted: np.ndarray) -> np.ndarray:
        """A rare class counts for more, or a common one would take over its samples."""
        counts = np.bincount(codes)[codes]
        return (trusted * np.sqrt(np.median(counts) / counts).clip(0.3, 3)).astype(np.float32)

    def _features(self) -> Iterator[tuple[slice, np.ndarray]]:
        for part in (slice(start, start + _AT_ONCE) for start in range(0, len(self._codes), _AT_ONCE)):
            yield part, _kernel(self._vectors[part], self._landmarks, self._width) @ self._whitening

    def _targets(self, codes: np.ndarray) -> np.ndarray:
        return (codes[:, None] == np.arange(self._classes)).astype(np.float32)

    def _tuned(self, some: np.ndarray) -> tuple[float, float]:
        """The width and the penalty with the least error on these samples."""
        targets, errors = self._targets(self._codes[some]), {}
        for width in _WIDTHS:
            values, basis = np.linalg.eigh(_kernel(self._vectors[some], self._vectors[some], width).astype(float))
            for penalty in _PENALTIES:
                inverse = basis / (values + penalty)
                residuals = inverse @ (basis.T @ targets) / (inverse * basis).sum(axis=1, keepdims=True)
                errors[width, penalty] = float((residuals**2).sum())
        return min(errors, key=errors.__getitem__)


def _kernel(ours: np.ndarray, theirs: np.ndarray, width: float) -> np.ndarray:
    ours, theirs = ours.astype(np.float32), theirs.astype(np.float32)
    squares = (ours**2).sum(axis=1)[:, None] + (theirs**2).sum(axis=1) - 2 * ours @ theirs.T
    return np.exp(np.maximum(-width * squares.clip(0), -30))


def _margins(scores: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    every = np.arange(len(codes))
    own, scores[every, codes] = scores[every, codes], -np.inf
    return scores.argmax(axis=1), own - scores.max(axis=1)
