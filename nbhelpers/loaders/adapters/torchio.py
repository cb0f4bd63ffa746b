"""TorchIO's Queue. It ignores the index, and reading from it would take patches away from the user's training."""

from dataclasses import replace
from typing import Any

from torch.utils.data import DataLoader, RandomSampler, SequentialSampler

from nbhelpers.loaders.adapters.base import Adapter, NarrowSampler, SpecOf
from nbhelpers.loaders.resources import is_instance, reachable
from nbhelpers.loaders.spec import LoaderSpec

_QUEUE_SETTINGS = "max_length", "samples_per_volume", "sampler", "num_workers", "shuffle_patches", "verbose"


class TorchIO(Adapter):
    def matches(self, loader: Any) -> bool:
        return isinstance(loader, DataLoader) and any(_is_queue(held) for _, held in reachable(loader.dataset))

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        queue = loader.dataset
        if not _is_queue(queue):
            raise ValueError(
                f"This {type(queue).__name__} holds a TorchIO Queue, which reading would use up. "
                "Diagnose a loader of the queue itself."
            )
        if loader.num_workers:
            raise ValueError(
                f"This loader has num_workers={loader.num_workers}, and the loader around a TorchIO Queue needs 0: "
                "each worker would empty a copy of the queue. Give the workers to the Queue instead."
            )
        patches: Any = QueuePatches(queue)
        size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
        spec = spec_of(DataLoader(patches, size, sampler=queue.subject_sampler, collate_fn=loader.collate_fn))
        return replace(spec, stands_for_queue=True).with_limit(
            "A Queue ignores the index, so indices here are those of its subjects_dataset. One patch of each subject "
            "was checked; diagnose queue.subjects_dataset to check the values of whole volumes."
        )

    def leave_out(self, loader: Any, narrow: NarrowSampler) -> dict[str, Any] | None:
        """The keys are subjects, so the queue's own sampler has to leave them out."""
        if not _is_queue(queue := loader.dataset):
            return None
        subjects, sampler = queue.subjects_dataset, queue.subject_sampler
        if sampler is None:
            sampler = (RandomSampler if queue.shuffle_subjects else SequentialSampler)(subjects)
        settings = {name: getattr(queue, name) for name in _QUEUE_SETTINGS}
        settings.update(subject_sampler=narrow(sampler, subjects), shuffle_subjects=False, start_background=False)
        return {"dataset": type(queue)(subjects, **settings)}


def _is_queue(dataset: Any) -> bool:
    return is_instance(dataset, "torchio", "Queue")


class QueuePatches:
    """A patch from each subject of a queue, by the subject's index."""

    def __init__(self, queue: Any) -> None:
        self.subjects, self.sampler = queue.subjects_dataset, queue.sampler

    def __len__(self) -> int:
        return len(self.subjects)

    def __getitem__(self, index: int) -> Any:
        return next(iter(self.sampler(self.subjects[index])))
