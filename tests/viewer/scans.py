import nibabel
import numpy as np

SPACING = (3, 1, 0.5)


def body():
    """A (24, 48, 64) scan in HU with no symmetry: noisy air and soft tissue, and one slanting bone."""
    z, y, x = np.ogrid[:24, :48, :64]
    inside = ((y - 24) / 20) ** 2 + ((x - 32) / 28) ** 2 < 1
    bone = (y - 14 - z / 2) ** 2 + (x - 20) ** 2 < 16
    noise = np.random.default_rng(0).normal(0, 15, (24, 48, 64))
    return (np.where(bone, 900, np.where(inside, 40, -1000)) + noise).astype(np.int16)


LABELS = (body() > 500).astype(np.uint8)


def write_nifti(path, lps, orientation):
    """Save an LPS (z, y, x) array with its voxels in another order, such as "RAS". nibabel does the turning."""
    z, y, x = SPACING
    image, axes = nibabel.Nifti1Image(lps.T, np.diag([-x, -y, z, 1])), nibabel.orientations
    image.as_reoriented(axes.ornt_transform(axes.axcodes2ornt("LPS"), axes.axcodes2ornt(orientation))).to_filename(path)
    return path
