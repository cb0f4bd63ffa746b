"""A program written for release 0.1.0 keeps working: its names, arguments and flags are all still there."""

import shlex
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.utils.data import DataLoader

import nbhelpers as nbh
from nbhelpers import cli, fixes
from nbhelpers.cli.arguments import parser as arguments_parser
from nbhelpers.examples import scan_files
from tests.interface.signatures import breaking_changes, parse, signature_of
from tests.loaders import Made, diagnose

LINES = Path(__file__).with_name("released.txt").read_text(encoding="utf-8").splitlines()
FLAGS = [line for line in LINES if line.startswith("nbhelpers ")]
NAMES = [line for line in LINES if line and not line.startswith(("#", "nbhelpers "))]
HEAD = torch.arange(6 * 7 * 8.0).reshape(6, 7, 8)


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """What the lines of released.txt start with."""
    dataset = Made(lambda index: dataset.transform(torch.ones(2 + (index == 5))), 8)
    dataset.transform = torch.nn.Sequential(torch.nn.ReLU())
    report = diagnose(dataset, batch_size=2)
    scans = scan_files.write_scans(tmp_path_factory.mktemp("scans"))
    objects = SimpleNamespace(
        nbh=nbh,
        scan_files=scan_files,
        report=report,
        finding=report.findings[0],
        failure=report.first_failure,
        timing=report.timing,
        origin=report.origin(5),
        trace=report.trace(5),
        watched=nbh.watch(DataLoader([1])),
        explorer=nbh.explore(report).wait(),
        viewer=nbh.view_volume(HEAD),
        volume=nbh.read_volume(scans / "clean"),
        folder=nbh.VolumeFolder(scans),
        collate=fixes.Collate(),
        stack=fixes.Stack(),
        pad=fixes.Pad(),
        crop=fixes.Crop(2),
        skip_bad=fixes.SkipBad([1]),
        transformed=fixes.Transformed([1], abs),
        to_hu=fixes.ToHU(),
        buckets=fixes.BucketSampler([1, 2], 1),
        detection_lists=fixes.DetectionLists(),
        detection_pad=fixes.DetectionPad(),
        tiles=fixes.Tiles(HEAD, size=2),
    )
    yield objects
    objects.explorer.close()
    objects.viewer.close()


@pytest.mark.parametrize("line", NAMES, ids=lambda line: line.partition("(")[0])
def test_a_name_is_there_and_takes_the_same_calls(line, objects):
    path, is_called, arguments = line.removesuffix(")").partition("(")
    owner, _, name = path.rpartition(".")
    assert hasattr(attrgetter(owner)(objects), name), f"{path} is gone"
    if is_called:
        released = parse(arguments, {"Stack": fixes.Stack})
        assert breaking_changes(released, signature_of(attrgetter(path)(objects))) == []


@pytest.mark.parametrize("line", FLAGS)
def test_the_command_takes_a_flag(line):
    parser = arguments_parser()
    assert parser.parse_args([*shlex.split(line)[1:], "train.py:loader"]) != parser.parse_args(["train.py:loader"])


def test_the_command_tells_its_version(capsys):
    assert cli.main(["--version"]) == 0
    assert capsys.readouterr().out == f"nbhelpers {nbh.__version__}\n"


def test_view_volume_takes_its_controls_and_the_arguments_of_show():
    controls = {
        "plane": "coronal",
        "slice": 3,
        "zoom": 2,
        "pan": (0, 0.25, 0),
        "compact": True,
        "crosshair": False,
        "histogram": False,
        "mask_opacity": 0.25,
    }
    first = {"spacing": (2, 1, 1), "caption": "a", "axes": "zyx", "channel": 0, "item": 0, "hu": False}
    second = {"compare": HEAD, "compare_mask": HEAD > 9, "compare_spacing": (2, 1, 1), "compare_caption": "b"}
    viewer = nbh.view_volume(HEAD, **controls, **first, **second)
    assert {name: getattr(viewer, name) for name in controls} == controls
    viewer.close()
    viewer = nbh.view_volume(HEAD, position=(1, 2, 3), compare=HEAD, compare_window=(80, 40))
    assert (viewer.position, viewer.compare_window) == ((1, 2, 3), (80, 40))
    viewer.close()


@pytest.mark.parametrize("name", ["montage", "volume_slice", "hu_histogram"])
def test_a_still_plot_takes_the_options_for_reading(name):
    assert getattr(nbh.plots, name)(HEAD, spacing=(2, 1, 1), axes="zyx", channel=0, item=0, hu=False).axes


@pytest.mark.parametrize(
    ("current", "change"),
    [
        ("a, b=1, *, c=2, **more", None),
        ("a=0, b=1, c=2, d=3, *, e=4, **options", None),
        ("a, b=1, **more", "c is gone"),
        ("a, b=1, *, c=2", "**more is gone"),
        ("a, d=0, b=1, *, c=2, **more", "b is no longer at position 1"),
        ("a, *, b=1, c=2, **more", "b is no longer at position 1"),
        ("a, /, b=1, *, c=2, **more", "a can no longer be passed by name"),
        ("a, b=1, *, c=3, **more", "c no longer defaults to 2"),
        ("a, b, *, c=2, **more", "b no longer defaults to 1"),
        ("a, b=1, *, c=2, d, **more", "d is new and has no default"),
    ],
)
def test_additions_pass_and_breaking_changes_are_named(current, change):
    changes = breaking_changes(parse("a, b=1, *, c=2, **more", {}), parse(current, {}))
    assert changes == ([change] if change else [])
