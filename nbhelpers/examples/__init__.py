"""Seeded, synthetic data and loaders for the lessons, and for trying nbhelpers out."""

from nbhelpers.examples.head_cts import head_ct_loader, head_ct_records
from nbhelpers.examples.phantom import head_phantom, phantom_spacing

__all__ = ["head_ct_loader", "head_ct_records", "head_phantom", "phantom_spacing"]
