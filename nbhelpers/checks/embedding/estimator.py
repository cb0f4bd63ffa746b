"""Predicts each sample's class from all the other samples, by kernel ridge regression.

For this model, what it would predict without a sample has a closed form, so no folds have to be trained.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

LANDMARKS, _TRIED_ON, _AT_ONCE, _BLOCK = 1500, 500, 2048, 256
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
        self._gram, self._sums = np.eye(len(kernel)), np.zeros((len(kernel), self._classes))
        self._weight_of = self._weights(codes)
        for part in _parts(np.arange(len(codes))):
            features = self._features(part, self._whitening)
            # What the landmarks do not capture of a sample counts as noise, as in a sparse Gaussian process.
            self._weight_of[part] /= self._penalty + (1 - np.einsum("ij,ij->i", features, features)).clip(0)
            self._learn(part, features, 1)

    def leave_out(self, doubted: np.ndarray) -> None:
        """Take back what was learnt from these samples, given as a mask."""
        for part in _parts(np.flatnonzero(doubted)):
            self._learn(part, self._features(part, self._whitening), -1)
        self._weight_of[doubted] = 0

    def predict(self) -> Predictions:
        root = np.linalg.inv(np.linalg.cholesky(self._gram)).T
        basis, coefficients = (self._whitening @ root).astype(np.float32), (root.T @ self._sums).astype(np.float32)
        rivals, margins = np.zeros(len(self._codes), np.intp), np.zeros(len(self._codes))
        for part in _parts(np.arange(len(self._codes))):
            features = self._features(part, basis)
            leverage = (np.einsum("ij,ij->i", features, features) * self._weight_of[part]).clip(0, 0.999)[:, None]
            scores = (features @ coefficients - leverage * self._targets(self._codes[part])) / (1 - leverage)
            rivals[part], margins[part] = _margins(scores, self._codes[part])
        return Predictions(rivals, margins)

    def _learn(self, part: np.ndarray, features: np.ndarray, sign: int) -> None:
        scale = np.sqrt(self._weight_of[part, None])
        features *= scale
        self._gram += sign * (features.T @ features)
        self._sums += sign * (features.T @ (self._targets(self._codes[part]) * scale))

    def _weights(self, codes: np.ndarray) -> np.ndarray:
        """A rare class counts for more, or a common one would take over its samples."""
        counts = np.bincount(codes)[codes]
        return np.sqrt(np.median(counts) / counts).clip(0.3, 3).astype(np.float32)

    def _features(self, part: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """The basis is upper triangular, and multiplying in blocks skips most of its zeros."""
        kernel = _kernel(self._vectors[part], self._landmarks, self._width)
        ends = range(_BLOCK, len(basis) + _BLOCK, _BLOCK)
        return np.hstack([kernel[:, :end] @ basis[:end, end - _BLOCK : end] for end in ends])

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


def _parts(places: np.ndarray) -> Iterator[np.ndarray]:
    return (places[start : start + _AT_ONCE] for start in range(0, len(places), _AT_ONCE))


def _kernel(ours: np.ndarray, theirs: np.ndarray, width: float) -> np.ndarray:
    ours, theirs = ours.astype(np.float32), theirs.astype(np.float32)
    exponents = 2 * width * ours @ theirs.T
    exponents -= width * (ours**2).sum(axis=1)[:, None]
    exponents -= width * (theirs**2).sum(axis=1)
    return np.exp(exponents.clip(-30, 0, out=exponents), out=exponents)


def _margins(scores: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    every = np.arange(len(codes))
    own, scores[every, codes] = scores[every, codes], -np.inf
    return scores.argmax(axis=1), own - scores.max(axis=1)
