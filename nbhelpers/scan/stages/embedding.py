"""Runs the user's `embed` on the epoch's batches, in the user's process as a step is, and keeps the vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from nbhelpers.loaders.resources import resources_of
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure import vectors
from nbhelpers.model.records import State
from nbhelpers.process.executors import Executor
from nbhelpers.process.faults import fault_of
from nbhelpers.process.randomness import preserved
from nbhelpers.scan.reader import attempt
from nbhelpers.scan.stages.stepping import RESTORE_EVERY, as_served, raise_if_cuda_is_lost, read_batches
from nbhelpers.scan.table import Scan
from nbhelpers.training.state import guarded, preserved_training

MAX_FAILURES = 3
"""Batches on which it may fail before it has passed on one."""


def embed_batches(
    scan: Scan, spec: LoaderSpec, embed: Callable[[Any], Any], executor: Executor, timeout: float
) -> None:
    if None not in scan.columns:
        return
    results, lengths, failures = scan.columns[None].by_measure, set[int](), 0
    results.pop(vectors.NAME, None)  # a resumed scan has those of another function
    scan.failed_measures.pop(vectors.NAME, None)
    with (
        preserved(resources_of(spec.collate_fn).generators),
        preserved_training(embed) as restore,
        register_module_forward_pre_hook(_evaluating),
    ):
        made = np.flatnonzero(scan.batches.made).tolist()
        for tried, batch in enumerate(read_batches(scan, made, executor, timeout), 1):
            rows, (served, fault) = scan.plan.rows_of(batch.number), attempt(as_served, spec, batch)
            if fault:
                continue
            try:
                with guarded(), torch.no_grad():
                    matrix = vectors.matrix_of(embed(served), len(rows))
                if len(both := lengths | {matrix.shape[1]}) > 1:
                    raise ValueError(f"embed has to return vectors of one length, not of {min(both)} and {max(both)}")
            except (Exception, SystemExit) as error:
                raise_if_cuda_is_lost(error)
                scan.failed_measures.setdefault(vectors.NAME, fault_of(error))
                if (failures := failures + 1) >= MAX_FAILURES and not lengths:
                    break
            else:
                lengths = both
                _keep(results, len(scan.state), rows, matrix)
            if not tried % RESTORE_EVERY:
                restore()


def _evaluating(module: torch.nn.Module, _inputs: Any) -> None:
    """With dropout or a batch's own statistics, a vector would depend on chance. The mode is restored afterwards."""
    if "training" in vars(module):
        vars(module)["training"] = False


def _keep(results: dict[str, np.ndarray], size: int, rows: np.ndarray, matrix: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        matrix = vectors.shortened(matrix)
    if vectors.NAME not in results:
        results[vectors.NAME] = np.zeros(size, vectors.columns_for(matrix.shape[1]))
    finite, table = np.isfinite(matrix).all(axis=1), results[vectors.NAME]
    rows, matrix = rows[finite], matrix[finite]
    peaks = np.maximum(np.abs(matrix).max(axis=1), np.finfo(np.float32).tiny)
    table["shares"][rows], table["peak"][rows], table["state"][rows] = matrix / peaks[:, None], peaks, State.FINE
