"""TorchIO's Queue, as a dataset that can be read by index."""

from typing import Any


def is_patch_queue(dataset: Any) -> bool:
    """TorchIO's Queue. It ignores the index, and reading it takes patches from the user's own running workers."""
    return any(kind.__name__ == "Queue" and kind.__module__.startswith("torchio.") for kind in type(dataset).__mro__)


class QueuePatches:
    """A patch from each subject of a queue, by the subject's index."""

    def __init__(self, queue: Any) -> None:
        self.subjects, self.sampler = queue.subjects_dataset, queue.sampler

    def __len__(self) -> int:
        return len(self.subjects)

    def __getitem__(self, index: int) -> Any:
        return next(iter(self.sampler(self.subjects[index])))
