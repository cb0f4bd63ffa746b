"""Each batch is a list that holds one tensor, where a loop usually expects the tensor."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require_default_collate()
    anatomies = list(evidence.scan.batches.anatomies)[1:]
    if not anatomies or len(anatomies[0]) != 2:
        return
    whole, inner = (part.form for part in anatomies[0])
    if whole.family == "sequence" and whole.shape == (1,) and inner.is_array:
        yield Finding(
            "container",
            "note",
            "Each sample is a tuple of one item, as TensorDataset(x) gives, so each batch is a list that holds one "
            "tensor. batch.view(...), batch.to(...) and torch.tensor(batch) fail on that list. "
            "The tensor's own shape has nothing to do with it.",
            "Unpack it in the loop: for (x,) in loader.",
            headline="each batch is a list of one tensor",
            code="for (x,) in loader:\n    print(x.shape)\n    break",
        )


CHECK = Check("single_item_batch", "batches that are a list of one tensor", Stage.SURPRISES, find, kinds=("container",))
