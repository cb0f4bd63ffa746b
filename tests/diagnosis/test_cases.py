import importlib
import pkgutil

import pytest

import nbhelpers as nbh
from tests import cases
from tests.loaders import alarms, diagnose, needs_fork, random_state

pytestmark = needs_fork
NAMES = [module.name for module in pkgutil.iter_modules(cases.__path__)]
MAY_BE_A_NOTE = {"container", "transposed", "last_batch"}
NO_SOUND_REPAIR = {
    "inplace_normalise_mutates_cache": "Copy the stored sample",
    "random_quarter_turn_non_square": "random transform",
    "sampler_given_class_weights": "each sample's weight",
    "stream_transform_rejects_grayscale": "inside __iter__",
}


@pytest.fixture(scope="module", params=NAMES)
def case(request):
    module = importlib.import_module(f"tests.cases.{request.param}")
    loader = module.build()
    before = random_state(loader)
    report = diagnose(loader, timeout=1 if module.EXPECT["raises"] == "hang" else 20)
    assert random_state(loader) == before
    return request.param, module.EXPECT, loader, report


def test_diagnosis(case):
    _, want, _, report = case
    found = [finding for finding in report.findings if finding.severity != "note" or finding.kind in MAY_BE_A_NOTE]
    kinds = [] if want["kind"] == "healthy" else want["kind"] if isinstance(want["kind"], list) else [want["kind"]]
    assert sorted(finding.kind for finding in found) == sorted(kinds)
    if len(kinds) == 1:
        assert found[0].field == want["field"]
    assert report.culprits == want["culprits"]
    assert getattr(report.first_failure, "batch", None) == want["first_batch"]
    if want["raises"] not in (None, "hang", "crash"):
        assert report.first_failure.error.startswith(want["raises"])
    if want["raises"] and want["culprits"]:
        assert report.first_failure.index in want["culprits"]


def test_tables_agree_with_the_findings(case):
    _, _, _, report = case
    samples, batches = report.samples, report.batches
    assert samples["index"][samples.culprit].tolist() == report.culprits
    if (failure := report.first_failure) and failure.position is not None:
        assert batches.status[failure.batch] == "fails"
        assert batches["indices"][failure.batch][failure.position] == failure.index


def test_repair(case):
    name, want, loader, report = case
    if name in NO_SOUND_REPAIR:
        with pytest.raises(nbh.NoFix, match=NO_SOUND_REPAIR[name]):
            report.fix()
        return
    fixed = report.fix()
    assert fixed is not loader
    assert sum(1 for _ in fixed)
    after = diagnose(fixed)
    assert not alarms(after)
    if want["kind"] != "duplicates":
        assert len(report.samples) - len(after.samples) <= len(want["culprits"])
