"""Whatever way a library holds a scan, the viewer shows the same patient as the file does."""

import itertools
import pickle

import nibabel
import numpy as np
import pytest
import torch

from nbhelpers.ct.planes import AffineImage, open_stack
from nbhelpers.widgets.viewer import view_volume
from tests.viewer.scans import LABELS, SPACING, body, write_nifti

monai = pytest.importorskip("monai")
tio = pytest.importorskip("torchio")
T = monai.transforms
SCAN = body()


@pytest.fixture
def files(tmp_path):
    def files(orientation):
        arrays = {"image": SCAN, "label": LABELS}
        return {name: write_nifti(tmp_path / f"{name}-{orientation}.nii", arrays[name], orientation) for name in arrays}

    return files


def assert_upright(image, mask=None, **options):
    stack = open_stack(image, mask, **options)
    assert np.array_equal(stack.voxels, SCAN)
    assert mask is None or np.array_equal(stack.labels[0], LABELS)
    assert (stack.oriented, stack.notes) == (True, ())
    assert stack.spacing == pytest.approx(SPACING)


def test_all_48_orientations(files):
    for ends in itertools.permutations(["LR", "PA", "SI"]):
        for orientation in map("".join, itertools.product(*ends)):
            paths = files(orientation)
            for load in (T.LoadImage(), T.LoadImage(ensure_channel_first=True), tio.ScalarImage, nibabel.load):
                assert_upright(load(paths["image"]), load(paths["label"]))
                assert_upright(load(paths["image"]), nibabel.load(paths["label"]).get_fdata())
            assert_upright(T.LoadImage()(paths["image"]), paths["label"])
            assert_upright(paths["image"], tio.LabelMap(paths["label"]))


def test_transforms_that_update_the_affine_leave_the_patient_upright(files):
    paths, load = files("RAS"), T.LoadImage(ensure_channel_first=True)
    image, label = load(paths["image"]), load(paths["label"])
    for transform in (T.Orientation("SPL"), T.Flip(0), T.Rotate90(1, (0, 2))):
        assert_upright(transform(image), transform(label))
    assert_upright(tio.ToCanonical()(tio.ScalarImage(files("PIL")["image"])))
    assert_upright(pickle.loads(pickle.dumps(AffineImage.find(image))))
    assert "a model would get them misaligned" in open_stack(T.Flip(0)(image), label).notes[0]


def test_each_item_of_a_batch_has_its_own_affine(files):
    pairs = [files("RAS"), files("LPI")]
    load = T.LoadImaged(["image", "label"], ensure_channel_first=True)
    subjects = [tio.Subject(image=tio.ScalarImage(pair["image"]), label=tio.LabelMap(pair["label"])) for pair in pairs]
    for loader in (
        monai.data.DataLoader([load(pair) for pair in pairs], batch_size=2),
        tio.SubjectsLoader(tio.SubjectsDataset(subjects), batch_size=2),
    ):
        batch = next(iter(loader))
        for item in (0, 1):
            assert_upright(batch["image"], batch["label"], item=item)
    stacked = torch.stack([load(pair)["image"] for pair in pairs])
    assert not open_stack(stacked, item=1).oriented, "torch.stack drops the second affine"


def test_an_affine_given_by_hand_in_either_space(files):
    file = nibabel.load(files("ASL")["image"])
    data = torch.tensor(file.get_fdata())[None]
    assert_upright(monai.data.MetaTensor(data, affine=file.affine))
    assert_upright(monai.data.MetaTensor(data, np.diag([-1, -1, 1, 1]) @ file.affine, {"space": "LPS"}))
    assert_upright(tio.ScalarImage(tensor=data, affine=file.affine))


def test_no_sides_are_labelled_where_the_affine_says_nothing_of_the_patient(files):
    plain, loaded = torch.tensor(SCAN[None]), T.LoadImage(ensure_channel_first=True)(files("RAS")["image"])
    for image in (monai.data.MetaTensor(plain), tio.ScalarImage(tensor=plain)):
        assert np.array_equal(open_stack(image).voxels, SCAN)
    for image in (
        monai.data.MetaTensor(plain),
        T.Resize((12, 24, 32))(plain.float()),
        tio.Crop(2)(tio.ScalarImage(tensor=plain)),
        loaded.permute(0, 3, 2, 1),
        loaded[:, 10],
        loaded[..., 10],
    ):
        stack = open_stack(image)
        assert (stack.oriented, stack.axes_assumed) == (False, True)
    assert np.array_equal(open_stack(loaded, axes="czyx").voxels, loaded[0])


PIPELINES = [
    [],
    [T.Orientation("SPL")],
    [T.Orientation("RAS"), T.Spacing((1.5, 2, 2.5))],
    [T.Spacing((1.5, 2, 2.5)), T.Orientation("SAR"), T.CropForeground(lambda x: x > 0), T.RandFlip(1.0, 0)],
    [T.Orientation("IPL"), T.RandSpatialCrop((10, 20, 30)), T.Resize((16, 18, 22))],
    [T.RandRotate90(1.0, 1, (0, 2)), T.RandRotate90(0.0), T.DivisiblePad(7), T.Zoom(1.5, keep_size=False)],
    [T.RandZoom(1.0), T.RandAffine(1.0, 0.1), T.RandRotate(0.1, prob=1.0), T.ResizeWithPadOrCrop((20, 60, 22))],
    [T.Spacing((1.5, 2, 2.5)), T.RandAffine(0.0), T.RandZoom(0.0), T.RandFlip(0.0), T.ScaleIntensity()],
]


@pytest.mark.parametrize("steps", PIPELINES)
@pytest.mark.parametrize("lazy", [False, True])
def test_an_affine_is_used_only_while_it_fits_the_array(files, steps, lazy):
    image = T.Compose([T.LoadImage(ensure_channel_first=True), *steps], lazy=lazy)(files("LPS")["image"])
    assert open_stack(image).oriented and open_stack(monai.data.list_data_collate([image, image]), item=1).oriented
    for changed in (
        T.Transpose((0, 3, 2, 1))(image),
        image.permute(0, 2, 1, 3).contiguous(),
        T.Flip(0)(image.permute(0, 3, 2, 1)),
        torch.nn.functional.interpolate(image[None].float(), scale_factor=0.5)[0],
        image[:, ::2, ::2],
    ):
        stack = open_stack(changed)
        assert (stack.oriented, stack.spacing) == (False, None) and "no longer fits" in stack.notes[-1]


def test_a_permuted_cube_and_a_size_that_is_not_recorded(files):
    image = T.LoadImage(ensure_channel_first=True)(files("LPS")["image"])
    cube = T.CenterSpatialCrop(20)(image)
    assert open_stack(cube).oriented and not open_stack(cube.permute(0, 3, 2, 1)).spacing
    assert "may be" in open_stack(T.RandAffine(1.0, 0.1, spatial_size=(20, 22, 18))(image)).notes[-1]


def test_simpleitk_images_and_nrrd_files(files, tmp_path):
    sitk = pytest.importorskip("SimpleITK")
    for orientation in "RAS", "PIL":
        image, label = (sitk.ReadImage(path) for path in files(orientation).values())
        assert_upright(image, label)
        assert_upright(image, sitk.GetArrayFromImage(label))
        sitk.WriteImage(image, tmp_path / "scan.nrrd")  # with the NIfTI header's entries as text
        assert_upright(T.LoadImage(reader="NrrdReader")(tmp_path / "scan.nrrd"))
    plain = open_stack(sitk.GetImageFromArray(SCAN))
    assert np.array_equal(plain.voxels, SCAN) and not plain.oriented
    assert open_stack(sitk.ReadImage(files("LPS")["image"])[:, :, 3]).aspect("axial") == 2


def test_the_viewer_sends_upright_slices(files):
    viewer = view_volume(T.LoadImage()(files("RAS")["image"]), slice=3)
    sent = viewer.get_state()["_axial"][0]["values"]
    assert np.array_equal(np.frombuffer(sent["bytes"], sent["type"]).reshape(48, 64), SCAN[3])
