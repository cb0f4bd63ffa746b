"""Small scans on disk for the readers' tests."""

from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest

from nbhelpers.ct.slice_order import order_of
from nbhelpers.examples.phantom import head_phantom
from nbhelpers.examples.scan_files import write_series

SPACING = (5.0, 0.8, 0.6)
HEAD = head_phantom(0, (12, 32, 28))


def series(folder: Path, hu=HEAD, spacing=SPACING, **tags):
    return write_series(folder, hu, spacing, **tags)


def edit(path, **tags):
    """Change a DICOM file's header. None removes a tag."""
    dataset = pydicom.dcmread(path)
    for keyword, value in tags.items():
        if value is None:
            delattr(dataset, keyword)
        else:
            setattr(dataset, keyword, value)
    dataset.save_as(path)


def compress(path, syntax):
    gdcm = pytest.importorskip("gdcm")
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()


def nifti(path: Path, array=HEAD, spacing=SPACING, axes="LPS", shift=0.0):
    """Save an LPS (z, y, x) array, stored along `axes`."""
    affine = np.diag([-spacing[2], -spacing[1], spacing[0], 1])
    affine[0, 3] = shift
    image = nibabel.Nifti1Image(array.T, affine)
    turn = nibabel.orientations.ornt_transform(*map(nibabel.orientations.axcodes2ornt, ("LPS", axes)))
    path.parent.mkdir(parents=True, exist_ok=True)
    image.as_reoriented(turn).to_filename(path)
    return path


def cut(path, keep):
    path.write_bytes(path.read_bytes()[:keep])


def slices_shuffled(array):
    return order_of(array, axis=0).is_wrong


def checks(volume):
    return [finding.check for finding in volume.findings]
