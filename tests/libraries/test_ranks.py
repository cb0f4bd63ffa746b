"""What other libraries make of a loader on two ranks."""

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

from tests.libraries.checking import diagnosed
from tests.loaders import Made, Streamed, noise
from tests.ranks.loaders import Shards, shared_out


def checks_of(make):
    report = diagnosed(make, ranks=2)
    assert not report.partial
    return [finding.check for finding in report.findings]


def rows(size=66):
    return Made(lambda index: noise(index, 6), size)


def whole_stream():
    return DataLoader(Streamed(lambda: (noise(index, 6) for index in range(68))), 4)


@pytest.mark.parametrize(
    ("make", "dispatch", "checks"),
    [
        (lambda: DataLoader(rows(), 4, shuffle=True), None, []),
        (lambda: DataLoader(rows(), 4), None, ["padded_ranks"]),
        (lambda: shared_out(rows(64)), None, ["unread_by_ranks"]),
        (whole_stream, None, []),
        (whole_stream, False, []),
        (lambda: DataLoader(Shards([8] * 4), 4), None, ["unread_by_ranks"]),
    ],
)
def test_accelerate(make, dispatch, checks):
    accelerate = pytest.importorskip("accelerate")
    settings = accelerate.DataLoaderConfiguration(dispatch_batches=dispatch)
    assert checks_of(lambda: accelerate.Accelerator(cpu=True, dataloader_config=settings).prepare(make())) == checks


@pytest.mark.parametrize(
    ("make", "checks"), [(lambda: DataLoader(rows(64), 4, shuffle=True), []), (whole_stream, ["overlapping_ranks"])]
)
def test_lightning(make, checks):
    lightning = pytest.importorskip("lightning")

    def prepared():
        fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp")
        fabric.launch()
        return fabric.setup_dataloaders(make())

    assert checks_of(prepared) == checks


@pytest.mark.parametrize(("size", "checks"), [(64, []), (72, ["uneven_ranks"])])
def test_hugging_face(size, checks):
    datasets = pytest.importorskip("datasets")
    from datasets.distributed import split_dataset_by_node

    parts = [datasets.Dataset.from_dict({"x": noise(count, count, 6).tolist()}) for count in (size - 32, 31, 1)]
    stream = datasets.concatenate_datasets(
        [parts[0].to_iterable_dataset(), datasets.concatenate_datasets(parts[1:]).to_iterable_dataset()]
    )
    assert (
        checks_of(lambda: DataLoader(split_dataset_by_node(stream.with_format("torch"), dist.get_rank(), 2), 4))
        == checks
    )


@pytest.mark.parametrize(("by_node", "checks"), [(True, []), (False, ["overlapping_ranks"])])
def test_webdataset(tmp_path, by_node, checks):
    wds = pytest.importorskip("webdataset")
    for shard in range(4):
        with wds.TarWriter(str(tmp_path / f"{shard}.tar")) as file:
            for index in range(8 * shard, 8 * shard + 8):
                file.write({"__key__": str(index), "npy": noise(index, 3, 16, 16).numpy()})

    def make():
        splitter = wds.split_by_node if by_node else iter
        stream = (
            wds.WebDataset(f"{tmp_path}/{{0..3}}.tar", shardshuffle=False, nodesplitter=splitter).shuffle(8).decode()
        )
        return wds.WebLoader(stream.map_dict(npy=lambda x: torch.as_tensor(x) + torch.rand(())), batch_size=4)

    assert checks_of(make) == checks
