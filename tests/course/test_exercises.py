import re

import pytest
import torch

import nbhelpers as nbh
from nbhelpers.examples.course import check, practice_loader
from nbhelpers.examples.course.exercises import GRADERS
from nbhelpers.examples.course.exercises.mysteries import MYSTERIES
from tests.course.answers import RIGHT, WRONG, limited_cache
from tests.course.notebooks import EXERCISES, NOTEBOOKS

CAUSE_OF_CHECK = {"parted_targets": "misplaced", "unread_by_ranks": "unread", "column_drift": "columns"}
"""Where a mystery's word is not the kind of the finding."""


def numbered(answers):
    return [pytest.param(name, each, id=f"{name}-{n}") for name in answers for n, each in enumerate(answers[name])]


def test_every_exercise_is_marked_and_tested_with_several_answers():
    assert set(EXERCISES) == set(GRADERS) == set(WRONG) == set(RIGHT) | set(MYSTERIES)
    assert min(map(len, [*RIGHT.values(), *WRONG.values()])) >= 3


@pytest.mark.usefixtures("lesson_settings")
@pytest.mark.parametrize("name", EXERCISES)
def test_the_folded_solution_passes_and_the_blank_does_not(name):
    exercise = EXERCISES[name]
    solved, blank = exercise.run(exercise.solution_code), exercise.run(exercise.blank)
    assert f'check("{name}"' in exercise.solution_code.splitlines()[-1]
    assert solved, solved
    assert not blank and blank.status == "Not answered yet"


@pytest.mark.parametrize("name", EXERCISES)
def test_the_hint_and_the_solution_are_folded_in_cells_of_their_own(name):
    for title, cell in (("Hint", EXERCISES[name].hint), ("Solution", EXERCISES[name].solution)):
        assert cell.metadata.tags == [title.lower()]
        assert cell.source.startswith(f"<details><summary>{title}</summary>\n\n")
        assert cell.source.endswith("\n\n</details>") and cell.source.count("<details>") == 1


@pytest.mark.parametrize(("name", "answer"), numbered(RIGHT))
def test_a_right_answer_passes_however_it_is_written(name, answer):
    feedback = check(name, answer)
    assert feedback.status == "Correct", feedback


@pytest.mark.parametrize(("name", "mistake"), numbered(WRONG))
def test_a_wrong_answer_gets_its_nudge(name, mistake):
    answer, nudge = mistake
    feedback = check(name, answer)
    assert feedback.status == "Not yet" and nudge in feedback.advice, feedback


def test_a_wrong_function_is_shown_the_smallest_case_with_what_it_printed_there(capsys):
    def is_refused(mask, classes):
        print("looking at", mask.numel())
        counted = mask[mask < 255]
        return ((counted < 0) | (counted >= classes)).any().item()

    rows = dict(line.split(maxsplit=1) for line in check("8.2", is_refused).advice.splitlines()[2:])
    assert int(rows["mask"].removeprefix("tensor([[").removesuffix("]])")) > 255
    assert (rows["yours"], rows["expected"], rows["printed"]) == ("False", "True", "looking at 1")
    assert capsys.readouterr().out == ""


def test_a_large_case_is_shown_in_a_few_short_lines():
    lines = check("10.3", limited_cache).advice.splitlines()
    assert len(lines) == 5 and max(map(len, lines)) < 100 and "more" in lines[2]


def test_an_answer_that_spoils_its_inputs_does_not_change_the_next_mark():
    def spoiling(train, val):
        found = [index for index, patient in enumerate(val) if patient in train]
        val.clear()
        return found

    assert check("9.2", spoiling)
    assert not check("9.2", lambda train, val: [])


@pytest.mark.parametrize("name", MYSTERIES)
def test_a_mysterys_answer_passes_however_it_is_written(name):
    cause, culprits = MYSTERIES[name].cause, MYSTERIES[name].culprits
    for answer in ([cause, culprits[::-1]], (cause.title(), set(culprits)), (cause, torch.tensor(culprits))):
        assert check(name, answer), answer


@pytest.mark.parametrize("name", EXERCISES)
def test_nonsense_neither_passes_nor_raises(name):
    functions = [lambda *_: None, lambda *_: True, lambda first, *_: first, lambda: 1 / 0]
    for answer in [None, 0, "", [], (), {}, (..., 1), torch.zeros(2, 2), *functions]:
        assert not check(name, answer), answer


def second_opinion(name):
    """The report from the call that the notebook's table gives for this mystery, or from the plain call."""
    table = "".join(cell.source for cell in NOTEBOOKS["mysteries"].cells if "## A second opinion" in cell.source)
    calls = [call for numbers, call in re.findall(r"\| (\d.*?) \| `(.+)`", table) if name[1:] in numbers.split()]
    [call] = calls or ["nbh.diagnose(loader)"]
    training = practice_loader(name, training=True) if "training" in call else None
    names = {"nbh": nbh, "torch": torch, "practice_loader": practice_loader}
    return eval(call, names | {"loader": practice_loader(name), "training": training})


@pytest.mark.parametrize("name", [name for name in MYSTERIES if MYSTERIES[name].cause != "slow"])
def test_a_diagnosis_agrees_with_the_mysterys_answer(name):
    report, mystery = second_opinion(name), MYSTERIES[name]
    causes = [CAUSE_OF_CHECK.get(each.check, each.kind) for each in report.findings if each.severity != "note"]
    assert (causes or ["healthy"], report.culprits) == ([mystery.cause], list(mystery.culprits))


def test_the_verdict_names_the_slow_samples():
    assert "slow at indices 21 and 50" in second_opinion("M13").verdict


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"1\.1, 1\.2"):
        check("99.9", 0)
    with pytest.raises(ValueError, match="M1, M2"):
        practice_loader("M0")
