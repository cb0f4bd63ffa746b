import warnings

import pytest
import torch

import nbhelpers as nbh
from nbhelpers.examples.course import check, practice_loader
from nbhelpers.examples.course.exercises import MARKERS
from nbhelpers.examples.course.mysteries import MYSTERIES
from tests.course.notebooks import EXERCISES

# A likely slip for each exercise: (text in the solution, what a learner writes instead, part of the nudge).
SLIPS = [
    ("1.1", "divmod(402, 32)", "divmod(212, 32)", "no split"),
    ("1.2", "inner.indices[outer.indices[index]]", "index", "through the splits"),
    ("1.2", "inner.indices[outer.indices[index]]", "outer.indices[index]", "another inside"),
    ("1.2", ".shape != (10, 32, 32)", ".size == 0", "two bad records"),
    ("1.3", "volume.min() < volume.max()", "volume.any()", "all -1000"),
    ("1.3", "volume.shape == shape", "len(volume) == shape[0]", "every axis"),
    ("2.1", "[13, 13]]", "[13, 13], [11]]", "drop_last"),
    ("2.2", "Counter(shapes).most_common(1)[0][0]", "shapes[0]", "first sample"),
    ("2.3", "sample.keys() != samples[0].keys()", "len(sample) != len(samples[0])", "x, z"),
    ("2.3", "sample.keys() != samples[0].keys()", "samples[0].keys() - sample.keys()", "x, y, z"),
    ("3.1", "(9 - 2) + (8 - 3), (3 - 2) + (9 - 8)", "14, 14", "its own longest"),
    ("3.2", "torch.arange(tokens.shape[1]) < sizes[:, None]", "tokens != 0", "real token"),
    ("3.3", "batch_sampler=buckets", "batch_size=16", "similar length"),
    ("3.3", "default=Pad()", "default=Crop(8, then=Pad())", "whole"),
    ("3.3", "batch_size=16", "batch_size=1", "batch size"),
    ("4.1", "len(batches), (4,", "32, (4,", "How many batches"),
    ("4.2", "grid.shape[1]", "grid.shape[0]", "starts at row 0, column 4"),
    ("4.3", '"4.3", overlap', '"4.3", overlap // 2', "two tiles"),
    ("5.1", "(8,)", "(8, 1)", "no axes"),
    ("5.2", "for (rows,) in", "for rows in", "AttributeError"),
    ("5.2", "total +=", "total =", "every batch"),
    ("5.3", ", dim=1", "", "column"),
    ("6.1", ".astype(np.float32)", "", "unsigned"),
    ("6.1", " * slope", "", "slope=2"),
    ("6.2", "level - width / 2", "level", "should give 0"),
    ("6.3", "sorted(positions)", "positions", "Sort"),
    ("6.3", "> 0.1", "> 0", "rounded"),
    ("7.1", "3 * len([4, 4, 2])", "8", "do not pool"),
    ("7.2", "worker_id::num_workers", "worker_id::2", "exactly one"),
    ("7.3", ".clamp(min=1e-6)", "", "NaN"),
    ("7.3", "(image - image.mean())", "image.sub_(image.mean())", "changes the image"),
    ("7.3", "return ", "", "return"),
    ("M1", "Counter(shapes).most_common(1)[0][0]", "shapes[0]", "index 1 is innocent"),
    ("M3", "failing.append(index)", "failing = [index]", "1 of the 2"),
    ("M4", '"length"', '"load"', "not the cause"),
    ("M8", '"aliasing", []', '"aliasing", [0]', "no sample"),
]


@pytest.fixture(autouse=True)
def undo_what_a_first_cell_does(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    threads = torch.get_num_threads()
    with warnings.catch_warnings(), torch.random.fork_rng():
        yield
    torch.set_num_threads(threads)


def test_every_check_has_an_exercise_and_every_lesson_exercise_a_slip():
    assert set(EXERCISES) == set(MARKERS)
    assert set(EXERCISES) - set(MYSTERIES) <= {slip[0] for slip in SLIPS}


@pytest.mark.parametrize("name", EXERCISES)
def test_the_folded_solution_passes_and_the_blank_does_not(name):
    exercise = EXERCISES[name]
    solved, blank = exercise.run(exercise.solution), exercise.run(exercise.blank)
    assert f'check("{name}"' in exercise.solution.splitlines()[-1]
    assert solved, solved
    assert not blank and blank.status == "Not answered yet"
    assert exercise.folded.count("<details>") == exercise.folded.count("</details>") == 2


@pytest.mark.parametrize(("name", "right", "wrong", "nudge"), SLIPS)
def test_a_slip_gets_its_nudge(name, right, wrong, nudge):
    exercise = EXERCISES[name]
    assert right in exercise.solution
    feedback = exercise.run(exercise.solution.replace(right, wrong))
    assert feedback.status == "Not yet" and nudge in feedback.advice, feedback


@pytest.mark.parametrize("name", EXERCISES)
def test_nonsense_neither_passes_nor_raises(name):
    functions = [lambda *_: None, lambda *_: True, lambda first, *_: first, lambda: 1 / 0]
    for answer in [None, 0, "", [], (), {}, (..., 1), torch.zeros(2, 2), *functions]:
        assert not check(name, answer), answer


@pytest.mark.parametrize("name", MYSTERIES)
def test_a_diagnosis_agrees_with_the_mysterys_answer(name):
    report, mystery = nbh.diagnose(practice_loader(name), progress=False), MYSTERIES[name]
    kinds = [finding.kind for finding in report.findings if finding.severity != "note"]
    assert (kinds or ["healthy"], report.culprits) == ([mystery.cause], list(mystery.culprits))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"1\.1, 1\.2"):
        check("9.9", 0)
    with pytest.raises(ValueError, match="M1, M2"):
        practice_loader("M0")
