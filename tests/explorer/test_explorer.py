import os
import re
import signal
import threading

import psutil
import pytest
import torch
from torch.utils.data import DataLoader

import nbhelpers as nbh
from nbhelpers.examples.scan_files import write_scans
from tests.browser.lab import poll
from tests.explorer import loaders
from tests.explorer.reading import act, pictures, shown


def place(explorer):
    return explorer.batch, explorer.index


def test_opens_on_the_culprit_beside_a_typical_scan(explore):
    explorer = explore(loaders.scans()).wait()
    assert (*place(explorer), explorer.field) == (2, 10, "ct")
    assert "2 10 list[3], Folder '103::CT' ( 0 , 48, 48) int16 ✖ has no slices" in shown(explorer, "table")
    assert "stack expects each tensor to be equal size" in shown(explorer, "outcome")
    assert "A typical one: index 0: (8, 48, 48) int16, HU" in repr(explorer.viewer)
    assert repr(explorer) == "Explorer(batch 2 of 6, index 10)"


def test_steps_and_jumps_stay_inside_the_epoch(explore):
    explorer = explore(loaders.vectors())
    moves = [("next", 3, 12), ("next_failure", 7, 30), ("next_failure", 7, 30), ("previous", 6, 24)]
    for move, *expected in [*moves, ("previous_failure", 2, 9), ("previous_failure", 2, 9)]:
        getattr(explorer, move)()
        assert place(explorer) == tuple(expected)
    explorer.batch = -1
    explorer.next()
    assert place(explorer) == (9, 36)
    assert "Tensor (4, 3) float32" in shown(explorer, "outcome")


def test_play_stops_at_the_first_batch_that_fails(explore):
    explorer = explore(loaders.vectors())
    explorer.batch = 0
    act(explorer, "play")
    for batch in (0, 0, 1, 2):  # two views of one explorer tick twice
        act(explorer, "tick", batch)
    assert explorer.batch == 2
    assert not shown(explorer, "alert")


def test_an_index_leads_to_the_batch_that_torch_puts_it_in(explore):
    loader = loaders.vectors(odd=(), shuffle=True, generator=torch.Generator().manual_seed(3))
    explorer = explore(loader).wait()
    numbers = []
    for _, indices in loader:
        explorer.index = int(indices[-1])
        numbers.append(explorer.batch)
    assert numbers == list(range(10))


def test_a_culprit_that_the_epoch_leaves_out_is_shown(explore):
    explorer = explore(loaders.vectors(41, odd=(40,), drop_last=True))
    assert place(explorer) == (None, 40)
    assert "leaves the sample out" in shown(explorer, "outcome")


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [("batch", 10, IndexError, "0 to 9"), ("index", 40, KeyError, "not among"), ("field", "x", ValueError, "'0' and")],
)
def test_a_wrong_place_is_refused_and_nothing_moves(explore, name, value, error, message):
    explorer = explore(loaders.vectors())
    with pytest.raises(error, match=message):
        setattr(explorer, name, value)
    assert place(explorer) == (2, 9)


@pytest.mark.parametrize(
    ("action", "argument", "alert"),
    [
        ("typed_batch", "10", "There is no batch 10."),
        ("typed_index", "forty", "Index 'forty' is not among the samples"),
        ("field", 99, "IndexError: list index out of range"),
    ],
)
def test_the_page_shows_a_refusal_as_a_sentence_and_any_other_error_with_its_type(explore, action, argument, alert):
    explorer = explore(loaders.vectors()).wait()
    act(explorer, action, argument)
    assert shown(explorer, "alert").startswith(f"✖ {alert}")
    assert place(explorer) == (2, 9)


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(TypeError, match="Expected a DataLoader"):
        nbh.explore(3)
    with pytest.raises(TypeError, match="already done"):
        nbh.explore(nbh.diagnose(loaders.vectors(), progress=False), batch_size=2)


def test_a_large_batch_opens_on_the_culprits_page(explore):
    explorer = explore(loaders.vectors(300, odd=(70, 200), batch_size=256)).wait()
    assert "Positions 64 to 71 of 256 earlier later Culprits at position 200" in shown(explorer, "table")


def test_a_crashing_sample_is_described_and_not_read_again(explore):
    explorer = explore(loaders.Crashing(), batch_size=2).wait()
    assert explorer.index == 5
    assert "Reading it crashes: the process was killed by SIGKILL" in shown(explorer, "pictures")
    assert "not read [1.0, 1.0," in shown(explorer, "values")


def test_a_stream_shows_its_texts_and_numbers(explore):
    explorer = explore(loaders.Stream(), batch_size=4).wait()
    assert place(explorer) == (1, 6)
    assert "value None 0.0 text 'line 6' 'line 0'" in shown(explorer, "values")


def test_the_parting_step_is_marked_and_any_sample_can_be_traced(explore):
    explorer = explore(loaders.Piped(), batch_size=4).wait()
    assert "▶ 2 Standardize (1, 12, 12) float32, holds NaN" in shown(explorer, "steps")
    explorer.index = 7
    assert shown(explorer.wait(), "steps") == "Transforms of index 7 After each transform"
    act(explorer, "steps")
    assert "0 as loaded (1, 12, 12) float32, 0 to 1 1 Halve (1, 12, 12) float32, 0 to 0.5" in shown(
        explorer.wait(), "steps"
    )
    assert len(pictures(explorer, "steps")) == 4


def test_a_mask_lies_over_its_scan(explore):
    explorer = explore(loaders.scans(mask=True))
    explorer.batch = 0
    assert explorer.viewer._scene.primary.labels.any()


def test_a_folder_keeps_its_spacing_and_sides(explore, tmp_path):
    explorer = explore(write_scans(tmp_path)).wait()
    assert "geometry" in shown(explorer, "findings")
    assert explorer.viewer._scene.primary.oriented
    assert " mm" in repr(explorer.viewer)


def test_fix_gives_a_loader_that_runs_and_shows_both(explore):
    explorer = explore(loaders.vectors())
    assert sum(len(indices) for _, indices in explorer.fix()) == 38
    assert re.search("Before ✖ Batch 2 will fail.*After ✔ No fault found in 38", shown(explorer, "repair"))


def test_a_report_without_its_dataset_keeps_its_measurements(explore, tmp_path):
    nbh.diagnose(DataLoader(loaders.Piped(), 4), progress=False).save(tmp_path / "report.nbh")
    explorer = explore(nbh.Report.load(tmp_path / "report.nbh")).wait()
    assert "holds NaN" in shown(explorer, "table")
    assert "They part at step 2" in shown(explorer, "steps")
    assert "without its dataset" in shown(explorer, "title")
    assert "Repair a copy" not in shown(explorer, "findings")
    with pytest.raises(nbh.NoFix):
        explorer.fix()
    assert "Not repaired" in shown(explorer, "repair")


def test_an_empty_dataset_says_so(explore):
    explorer = explore([])
    explorer.next()
    assert place(explorer) == (None, None)
    assert "ends at once" in shown(explorer, "outcome")


@pytest.mark.parametrize(("clicks", "expected"), [([], (42, 170)), ([("batch", 1)], (1, 4))])
def test_the_view_follows_the_scan_unless_the_user_has_moved(explore, tmp_path, clicks, expected):
    explorer = explore(loaders.Gated(tmp_path / "gate"), batch_size=4, workers=1)
    before = repr(explorer)
    poll(lambda: "not read" in shown(explorer, "strip"), "a partial report")
    for click in clicks:
        act(explorer, *click)
    (tmp_path / "gate").touch()
    poll(explorer._scanning.ended.is_set, "the scan's end")
    assert repr(explorer) == before
    assert place(explorer) == expected


def test_stop_keeps_what_was_found(explore, tmp_path):
    explorer = explore(loaders.Gated(tmp_path / "gate"), batch_size=4, workers=1)
    poll(lambda: "fine" in shown(explorer, "strip"), "a partial report")
    explorer.stop()
    assert explorer.report.partial
    assert 0 < len(explorer.report.samples) <= 150
    assert not shown(explorer.wait(), "alert")


@pytest.mark.parametrize("workers", [1, 0])
def test_a_stop_during_a_hang_names_the_sample(explore, tmp_path, workers, monkeypatch):
    monkeypatch.setattr("nbhelpers.scan.scanner.LEAST_STALL_SECONDS", 0.5)
    explorer = explore(loaders.Hanging(tmp_path / "never"), batch_size=4, workers=workers)
    scanner = explorer._scanning.scanner

    def stop_once_it_hangs():
        poll(lambda: scanner.awaited == "index 41", "the hang")
        return explorer.stop() if workers else os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=stop_once_it_hangs, daemon=True).start()
    assert explorer.report.verdict.endswith("stopped while it waited for index 41, which may hang.")


def test_without_workers_every_read_is_on_the_callers_thread(explore):
    readers = set()

    class Noting(list):
        def __getitem__(self, index):
            readers.add((os.getpid(), threading.get_ident()))
            return super().__getitem__(index)

    explorer = explore(Noting([torch.ones(3)] * 6), workers=0)
    explorer.next()
    explorer.wait()
    assert readers == {(os.getpid(), threading.get_ident())}


def test_close_leaves_no_process_or_widget(explore):
    from ipywidgets.widgets import widget

    alive = widget._instances if hasattr(widget, "_instances") else widget.Widget.widgets  # in ipywidgets 7
    children, widgets = set(psutil.Process().children()), set(alive)
    explore(loaders.scans()).wait().close()
    poll(lambda: set(psutil.Process().children()) <= children, "the child to end")
    assert set(alive) <= widgets


def test_it_offers_no_code_that_only_opens_the_explorer(explore, tmp_path):
    write_scans(tmp_path)
    findings = shown(explore(tmp_path / "scans").wait(), "findings")
    assert "scout" in findings
    assert "fixes.without" in findings
    assert "nbh.explore" not in findings
