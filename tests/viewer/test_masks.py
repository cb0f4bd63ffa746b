"""A file is turned upright on reading. A plain array beside it is turned with it, or the viewer says that it cannot."""

import nibabel
import numpy as np
import pytest

import nbhelpers as nbh
from nbhelpers.ct.planes import open_stack
from tests.viewer.scans import LABELS, body, write_nifti

SCAN = body()


def write(folder, orientation, crop=np.s_[:]):
    return [write_nifti(folder / f"{at}.nii", array[crop], orientation) for at, array in enumerate([SCAN, LABELS])]


def layouts(path):
    stored = nibabel.load(path).get_fdata()
    return {"xyz": stored, "zyx": stored.T, "lps": nbh.read_volume(path).array}


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "LAI", "RIP", "ASL", "SPR"])
@pytest.mark.parametrize("crop", [np.s_[:], np.s_[:, :24, 10:34]], ids=["box", "cube"])
def test_an_array_beside_a_file_is_never_drawn_in_the_wrong_place(tmp_path, orientation, crop):
    image, mask = write(tmp_path, orientation, crop)
    for order in ("xyz", "zyx", "lps"):
        for pair in [(image, layouts(mask)[order]), (layouts(image)[order], mask)]:
            told, guessed = open_stack(*pair, array_order=order), open_stack(*pair)
            assert np.array_equal(told.labels[0], told.voxels > 500)
            if guessed.labels is None:
                assert "ambiguous" in guessed.notes[-1] and f'"{order}"' in guessed.notes[-1]
            else:
                assert np.array_equal(guessed.labels, told.labels)


def test_the_shape_settles_it_where_it_can(tmp_path):
    image, mask = write(tmp_path, "RAS")
    stack = open_stack(image, layouts(mask)["xyz"])
    assert np.array_equal(stack.labels[0], LABELS)
    assert "turned to fit" in stack.notes[0]
    image, mask = write(tmp_path, "LPS")
    assert open_stack(image, LABELS).notes == ()


def test_a_mask_made_from_a_volume_is_drawn_with_the_assumption_stated(tmp_path):
    volume = nbh.read_volume(write(tmp_path, "RAS")[0])
    stack = open_stack(volume, volume.array > 500)
    assert np.array_equal(stack.labels[0], LABELS)
    assert "ambiguous" in stack.notes[0]
    assert open_stack(volume, LABELS, array_order="lps").notes == ()
    with pytest.raises(ValueError, match="one of 'xyz'"):
        open_stack(volume, LABELS, array_order="RAS")
