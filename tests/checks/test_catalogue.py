import random
from operator import attrgetter

import cloudpickle
import numpy as np
import pytest

import nbhelpers as nbh
from nbhelpers import checks
from nbhelpers.checks.base import ANY_CHECK, Check, Stage
from nbhelpers.checks.running import run_checks
from nbhelpers.report.results import Results
from tests.checks.catalogue import FAULTS, HEALTHY, OPTIONS
from tests.loaders import alarms, diagnose, loader_of, needs_fork, noise, odd_at, only

pytestmark = needs_fork


@pytest.fixture(scope="module", params=FAULTS, ids=lambda fault: f"{fault.check}: {fault.name}")
def faulty(request):
    loader = request.param.build()
    return request.param, loader, diagnose(loader, **request.param.options or {})


@pytest.fixture(scope="module")
def diagnose_repaired(faulty):
    """fix() and the code to paste mostly make the very same loader, which then needs only one diagnosis."""
    reports = {}

    def once(loader):
        try:
            key = cloudpickle.dumps(loader)
        except Exception:
            key = object()
        if key not in reports:
            reports[key] = diagnose(loader, **faulty[0].options or {})
        return reports[key]

    return once


def outcomes_of(report):
    return {outcome.check: outcome for outcome in Results.of(report).summary.outcomes}


def test_every_check_has_a_faulty_and_a_healthy_loader():
    # The loaders of these are in tests/training/test_why.py, tests/diagnosis/test_machine.py and tests/ranks.
    of_ranks = {name for name, check in checks.CHECKS.items() if check.find.__module__.split(".")[-2] == "ranks"}
    elsewhere = {"refused_batch", "machine_limits", *of_ranks}
    assert {fault.check for fault in FAULTS} == set(HEALTHY) == set(checks.CHECKS) - elsewhere


def test_a_check_explains_none_of_an_earlier_stage():
    for check in checks.CHECKS.values():
        assert all(checks.CHECKS[name].stage >= check.stage for name in check.explains.keys() - {ANY_CHECK})


def test_the_order_of_the_list_has_no_effect(faulty):
    evidence, listed = Results.of(faulty[2]).evidence, list(checks.CHECKS.items())
    shuffled = dict(random.Random(faulty[0].name).sample(listed, len(listed)))
    assert run_checks(shuffled, evidence) == run_checks(checks.CHECKS, evidence)


def test_one_cause_gives_one_finding(faulty):
    fault, _, report = faulty
    finding = only(report)
    assert (finding.check, finding.kind, finding.severity) == (fault.check, fault.kind, fault.severity)
    assert (finding.indices if report.ok else report.culprits, finding.field) == (fault.culprits, fault.field)
    assert fault.says in finding.message
    assert outcomes_of(report)[fault.check].result == "found"
    assert report.ok == (fault.severity == "note")
    if fault.fails_at is ...:
        assert report.first_failure is not None
    else:
        assert getattr(report.first_failure, "batch", None) == fault.fails_at
    if report.first_failure and fault.culprits:
        assert report.first_failure.index in fault.culprits


def test_a_check_declares_its_kinds_and_its_errors(faulty):
    fault = faulty[0]
    check = checks.CHECKS[fault.check]
    assert fault.kind in check.kinds
    assert check.finds_errors or fault.severity != "error"


@pytest.mark.parametrize(
    "fault", {each.check: each for each in FAULTS if each.severity != "error"}.values(), ids=attrgetter("check")
)
def test_a_check_needs_no_other(fault):
    finding = only(diagnose(fault.build(), select=[fault.check], **fault.options or {}))
    assert (finding.check, finding.field) == (fault.check, fault.field)


def test_fix_repairs_or_declines_with_the_remedy(faulty, diagnose_repaired):
    fault, _, report = faulty
    if not fault.repairs:
        with pytest.raises(nbh.NoFix) as declined:
            report.fix()
        assert only(report).remedy in str(declined.value)
        return
    fixed = report.fix()
    assert sum(1 for _ in fixed)
    after = diagnose_repaired(fixed)
    assert not alarms(after)
    if fault.kind != "duplicates" and fault.name != "lists as keys":
        assert set(report.samples["index"]) - set(after.samples["index"]) <= set(fault.culprits)


def test_the_code_to_paste_runs_and_does_what_it_says(faulty, diagnose_repaired, capsys):
    fault, loader, report = faulty
    finding, namespace = only(report), {"loader": loader}
    exec(finding.code, namespace)
    if not finding.has_own_code:
        explorer = namespace["explorer"].wait()
        found = [each.check for each in explorer.report.findings][:1]
        assert found == [fault.check] or (fault.options and not found)  # the code lacks the user's own objects
        explorer.close()
    elif namespace["loader"] is loader:
        assert capsys.readouterr().out.strip(), "code that repairs nothing has to show the fault"
    elif "nbh.watch" in finding.code:
        assert type(namespace["loader"]) is type(nbh.watch(loader))
    else:
        after = diagnose_repaired(namespace["loader"])
        assert finding.headline not in [each.headline for each in after.findings]
        assert not alarms(after)
        assert sum(1 for _ in namespace["loader"])


# Some checks share their healthy loader, and every diagnosis runs all checks.
@pytest.mark.parametrize("check", {(build, id(OPTIONS.get(name))): name for name, build in HEALTHY.items()}.values())
def test_a_healthy_loader_draws_no_finding(check):
    report = diagnose(HEALTHY[check](), **OPTIONS.get(check, {}))
    # The scans in data/ are padded outside the scan circle, which is worth a note.
    assert (alarms(report) if check == "scan_geometry" else report.findings) == []


def test_a_check_that_fails_is_reported_and_loses_no_other(monkeypatch):
    monkeypatch.setitem(checks.CHECKS, "odd_keys", Check("odd_keys", "", Stage.STRUCTURE, lambda evidence: 1 / 0))
    report = nbh.diagnose(loader_of(odd_at({5}, noise(0, 5), noise(0, 6))), progress=False)
    assert [(each.kind, each.check) for each in report.findings] == [("shape", "odd_shapes"), ("internal", "odd_keys")]
    assert "ZeroDivisionError" in report.findings[1].message
    assert outcomes_of(report)["odd_keys"].result == "not run"


def test_a_failure_that_no_check_explains_is_still_an_error(monkeypatch):
    monkeypatch.setitem(checks.CHECKS, "odd_shapes", Check("odd_shapes", "", Stage.SHAPES, lambda evidence: []))
    report = diagnose(loader_of(odd_at({5}, noise(0, 5), noise(0, 6))))
    assert not report.ok
    assert report.first_failure.index == 5


def test_a_check_that_did_not_run_says_why():
    outcomes = outcomes_of(diagnose(loader_of(lambda index: noise(index, 5), collate_fn=list)))
    assert set(outcomes) == set(checks.CHECKS)
    assert (outcomes["nonfinite_values"].result, outcomes["failing_collate"].result) == ("passed", "passed")
    for check, reason in {"odd_shapes": "own collate", "failing_workers": "no workers", "wrong_hu": "No field"}.items():
        assert outcomes[check].result == "not run"
        assert reason in outcomes[check].reason


def test_no_check_of_samples_passes_if_none_can_be_read():
    outcomes = outcomes_of(diagnose(loader_of(lambda index: 1 / 0)))
    passed = {check for check, outcome in outcomes.items() if outcome.result == "passed"}
    assert passed == {"failing_sampler", "empty_epoch", "narrow_sampler", "wrong_length"}


def test_each_kind_of_odd_shape_is_described_with_its_cause():
    shapes = {5: (3, 32, 24), 6: (3, 32, 20), 11: (1, 32, 32), 30: (32, 32)}
    finding = only(diagnose(loader_of(lambda index: noise(index, *shapes.get(index, (3, 32, 32))))))
    assert [line for label, line in finding.details if label == "found"] == [
        "(3, 32, 24) float32 and (3, 32, 20) float32 at indices 5 and 6",
        "(1, 32, 32) float32 at index 11",
        "(32, 32) float32 at index 30",
    ]
    assert "Resize or crop" in finding.remedy and "number of channels" in finding.remedy


def test_persistent_workers_with_their_own_seeds_do_not_repeat_their_draws():
    settings = {"num_workers": 2, "worker_init_fn": np.random.seed, "persistent_workers": True}
    assert diagnose(loader_of(lambda _: np.random.rand(3), **settings)).findings == []
