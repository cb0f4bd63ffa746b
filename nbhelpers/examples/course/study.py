"""The CT study of lesson 9. Reading this file spoils it."""

from typing import Any

import numpy as np
import torch

from nbhelpers.examples.phantom import head_phantom

SHAPE, SLICES = (40, 64, 64), (20, 21, 22)
PATIENTS, TRAINING, RETURNING = 64, 40, (0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 16, 17, 18, 21)


def bleed_study() -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The records of the training and the validation split, one for each slice."""
    training = [record for patient in range(TRAINING) for record in _scan(patient, 0)]
    new = [record for patient in range(TRAINING, PATIENTS) for record in _scan(patient, 0)]
    return training, new + [record for patient in RETURNING for record in _scan(patient, 1)]


def _scan(patient: int, visit: int) -> list[dict[str, Any]]:
    site = "ABAC"[patient % 4]
    bleeds = site == "C" or patient % 3 == 0
    head = head_phantom(patient, SHAPE, bleed=bleeds).astype(np.float32)
    noise = np.random.default_rng([patient, visit]).normal(0, 3, (len(SLICES), *SHAPE[1:]))
    slices = torch.from_numpy(head[list(SLICES)] + noise + 1024 * (site == "C")).float()
    return [{"image": image, "label": int(bleeds), "patient_id": f"P{patient:02}", "site": site} for image in slices]
