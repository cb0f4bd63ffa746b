"""Repairs as plain data, and the lines of code that do the same as `Report.fix` does with that data."""

from collections.abc import Mapping
from typing import Any

from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field

Repair = Mapping[str, Any]
SKIP: Repair = {"skip": True}
CONVERT: Repair = {"rules": []}
MAX_INDICES_IN_CODE = 40
LOOK = "import nbhelpers as nbh\nexplorer = nbh.explore(loader)\nexplorer"


def rule(field: Field, name: str, **arguments: Any) -> Repair:
    """`fixes.<name>(**arguments)` for one field. A dtype is given by its name."""
    return {"rules": [(field, name, arguments)]}


def settings(**changes: Any) -> Repair:
    return {"settings": changes}


def combined(first: Repair, second: Repair) -> Repair:
    if "rules" in first and "rules" in second:
        return {"rules": [*first["rules"], *second["rules"]]}
    return first


def code_for(finding: Finding) -> str:
    repair, imports = finding.repair, "from nbhelpers import fixes"
    if not repair:
        return LOOK
    many = len(finding.indices) > MAX_INDICES_IN_CODE
    indices = repr(finding.indices)
    if many or not all(isinstance(index, int | str | tuple) for index in finding.indices):
        imports = f"import nbhelpers as nbh\n{imports}"
        indices = f"[i for f in nbh.diagnose(loader).findings if f.headline == {finding.headline!r} for i in f.indices]"
    if "skip" in repair:
        return f"{imports}\nloader = fixes.without(loader, {indices})"
    if "to_hu" in repair:
        only = f", indices={indices}" if finding.indices else ""
        dataset = f"fixes.Transformed(loader.dataset, {_call('ToHU', repair['to_hu'])}, {finding.field!r}{only})"
        return f"{imports}\ndataset = {dataset}\nloader = fixes.rebuild(loader, dataset=dataset)"
    if "rules" in repair:
        rules = ", ".join(f"{field!r}: {_call(name, arguments)}" for field, name, arguments in repair["rules"])
        imports = (
            "from nbhelpers import fixes" if "torch." not in rules else "import torch\nfrom nbhelpers import fixes"
        )
        collate = f"fixes.Collate({{{rules}}})" if rules else "fixes.Collate()"
        return f"{imports}\ncollate = {collate}\nloader = fixes.rebuild(loader, collate_fn=collate)"
    if "sampler_as_batch_sampler" in repair:
        return f"{imports}\nloader = fixes.rebuild(loader, batch_sampler=loader.sampler)"
    if "already_collated" in repair:
        return f"import torch\n{imports}\nloader = fixes.rebuild(loader, collate_fn=torch.utils.data.default_convert)"
    changes = ", ".join(f"{name}={value!r}" for name, value in repair["settings"].items())
    return f"{imports}\nloader = fixes.rebuild(loader, {changes})"


def _call(name: str, arguments: Mapping[str, Any]) -> str:
    shown = [f"{key}=torch.{value}" if key == "dtype" else f"{key}={value!r}" for key, value in arguments.items()]
    return f"fixes.{name}({', '.join(shown)})"
