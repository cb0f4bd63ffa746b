"""Diagnoses an object with several loaders, such as a CombinedLoader or a data module, one loader at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nbhelpers.api.diagnosis import Diagnosis
from nbhelpers.loaders.adapters import Members
from nbhelpers.report.results import Results


def diagnose_members(members: Members, diagnosis_of: Callable[[Any], Diagnosis], progress: bool) -> Results:
    """The results of the first loader with the worst finding. They give the verdicts of the others too."""
    done: dict[str, Results] = {}
    for name, loader in members.loaders.items():
        diagnosis = diagnosis_of(loader)
        if members.interleaved:  # they draw from the same generator in turn
            diagnosis.scanner.spec = diagnosis.scanner.spec.in_unknown_order()
        done[name] = diagnosis.run(progress)
        if done[name].summary.partial:
            break
    name = max(done, key=lambda name: (done[name].summary.severity_rank, done[name].summary.partial))
    faulty = [other for other in done if other != name and done[other].summary.severity_rank]
    results, owner = done[name], type(members.target).__name__

    def put_back(repaired: Any) -> Any:
        if faulty:
            raise ValueError(f"{owner}{faulty[0]} has a fault too. Diagnose and repair each loader by itself")
        return members.replaced(name, repaired)

    others = [
        f"{owner}{other}: {done[other].summary.verdict if other in done else 'Not read.'}"
        for other in members.loaders
        if other != name
    ]
    scope = f"The findings, their indices and their code are those of {owner}{name}."
    verdict = f"{owner}{name}: {results.summary.verdict}"
    summary = replace(results.summary, verdict=verdict, coverage=(*results.summary.coverage, scope, *others))
    return replace(results, summary=summary, source=results.source and replace(results.source, put_back=put_back))
