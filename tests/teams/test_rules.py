import json
import threading
from functools import partial

import pytest
from torch.utils.data import DataLoader

import nbhelpers as nbh
from tests.loaders import Streamed, diagnose, loader_of, needs_fork, noise, only

pytestmark = needs_fork


def person(index):
    return {"id": f"Miller{index}", "x": noise(index, 6), "age": 12 if index == 8 else 30 + index}


def is_older(sample, least=18):
    return None if sample["age"] >= least else f"{sample['id']} is <{least}"


@pytest.mark.parametrize("loader", [loader_of(person), DataLoader(Streamed(lambda: map(person, range(40))), 4)])
def test_a_rule_blames_and_repairs(loader, tmp_path):
    report = diagnose(loader, checks=[partial(is_older, least=13)])
    assert (only(report).check, report.culprits) == ("is_older", [8])
    assert min(int(batch["age"].min()) for batch in report.fix(quiet=True)) == 30
    report.save(tmp_path / "report.nbh")
    assert "Miller8 is &lt;13" in nbh.Report.load(tmp_path / "report.nbh")._repr_html_()
    assert "Miller" not in report.to_markdown()


@pytest.mark.parametrize(
    ("rule", "says"), [(lambda sample: sample["weight"], "KeyError"), (lambda sample: sample["age"] > 18, "a bool")]
)
def test_a_broken_rule_blames_no_sample(rule, says):
    report = diagnose(loader_of(person), checks=[rule])
    assert (report.ok, report.culprits) == (False, [])
    assert says in str(report)


def test_rules_may_share_a_name_and_hold_what_cannot_be_pickled():
    lock = threading.Lock()
    rules = [lambda sample: lock and is_older(sample), lambda sample: "old" if sample["age"] == 60 else None]
    report = diagnose(loader_of(person), checks=rules, workers=2)
    assert {each.check: each.indices for each in report.findings} == {"lambda": [8], "lambda_2": [30]}
    assert diagnose(loader_of(person), checks=rules, ignore=["custom"]).ok


def test_a_resumed_scan_shows_every_sample_to_a_rule():
    earlier = diagnose(loader_of(person))
    assert diagnose(loader_of(person), checks=[is_older], resume=earlier).culprits == [8]


def test_json_of_keys_that_json_lacks():
    keys = [(f"site{index}", float("nan") if index == 3 else b"x") for index in range(12)]
    data = {key: noise(index, 5 + (index == 3)) for index, key in enumerate(keys)}
    report = diagnose(DataLoader(data, 4, sampler=keys), workers=0)
    result = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert result["first_failure"]["index"] == result["culprits"][0]["index"] == ["site3", "nan"]
    assert result["culprits"][0]["checks"] == ["odd_shapes"]
