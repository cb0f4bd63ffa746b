"""An observer that keeps the key, the stage and the sum of everything that is loaded."""

from nbhelpers.measure.as_loaded import LoadObserver


class Sums(LoadObserver):
    name = "sums"
    record_type = tuple[str | None, str, float, bool]

    def note(self, loaded):
        return loaded.key, loaded.stage.name, float(loaded.array.sum()), loaded.affine is not None

    def records(self, notes, sample):
        return notes


def loaded_by(dataset, index=0):
    with Sums().recording(dataset) as notes:
        dataset[index]
    return notes
