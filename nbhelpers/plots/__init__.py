"""Matplotlib figures. They leave pyplot's state alone, and show in a notebook as a cell's last line."""

from nbhelpers.plots.volumes import hu_histogram, montage, volume_slice

__all__ = ["hu_histogram", "montage", "volume_slice"]
