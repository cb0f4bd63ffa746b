import random
import time

import nbformat
import pytest
import torch
from nbclient import NotebookClient
from torch.utils.data import DataLoader, RandomSampler, Sampler, TensorDataset, WeightedRandomSampler

import nbhelpers as nbh
from tests import crashed_epochs
from tests.loaders import Made, Streamed, fail, loader_of, needs_fork, odd_at, only, plain_epoch, random_state

pytestmark = needs_fork
TWO_SHORT = odd_at({9, 70}, torch.ones(2), torch.ones(3))


class FromPython(Sampler):
    def __iter__(self):
        return iter(random.sample(range(100), 100))


class Lazy(Sampler):
    def __iter__(self):
        left = list(range(100))
        while left:
            yield left.pop(random.randrange(len(left)))


def why(error):
    return nbh.why(error, progress=False)


def flat(report):
    return " ".join(str(report).split())


def train(loader):
    """Draws at each step, as dropout does."""
    steps = 0
    try:
        for _ in loader:
            steps += 1
            torch.rand(5)
    except Exception as error:
        crashed_epochs.note(error)
        return steps, error


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "order",
    [
        dict,
        lambda: {"shuffle": True},
        lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(3)},
        lambda: {"sampler": WeightedRandomSampler([1.0] * 100, 400, generator=torch.Generator().manual_seed(4))},
        lambda: {"sampler": RandomSampler(range(100), replacement=True, num_samples=400)},
        lambda: {"sampler": FromPython()},
    ],
    ids=["in order", "shuffled", "own generator", "weighted", "with replacement", "custom"],
)
@pytest.mark.parametrize("odd", [torch.ones(2), fail(OSError("gone"))], ids=["collate", "load"])
def test_it_explains_the_very_failure(workers, order, odd):
    torch.manual_seed(1)
    random.seed(1)
    torch.nn.Linear(7, 3)
    loader = loader_of(odd_at({9, 70}, odd, torch.ones(3)), 100, num_workers=workers, **order())
    train(loader)
    steps, error = train(loader)
    before = random_state(loader)
    report = why(error)
    assert random_state(loader) == before
    assert (report.first_failure.batch, report.culprits) == (steps, [9, 70])
    assert report.verdict.startswith(f"Batch {steps} failed at position")
    assert report.first_failure.index in (9, 70)
    assert "recovered" not in flat(report)
    assert plain_epoch(report.fix(quiet=True))[1] is None


@pytest.mark.parametrize("seed", range(3))
def test_the_order_is_recovered_after_workers_have_used_up_the_sampler(seed):
    torch.manual_seed(seed)
    steps, error = train(loader_of(TWO_SHORT, 12, shuffle=True, num_workers=2))
    assert why(error).first_failure.batch == steps


@pytest.mark.parametrize("workers", [0, 2])
def test_a_random_fault_is_explained_though_it_would_not_recur(workers):
    torch.manual_seed(0)
    steps, error = train(
        loader_of(lambda _: torch.ones(3 - int(torch.rand(()) < 0.02)), 400, shuffle=True, num_workers=workers)
    )
    report = why(error)
    assert (report.first_failure.batch, report.culprits) == (steps, [])
    assert "at random" in only(report).message


def test_without_workers_the_failed_batch_is_known_even_if_the_order_is_not():
    steps, error = train(loader_of(TWO_SHORT, 100, sampler=Lazy()))
    report = why(error)
    assert (report.first_failure.batch, report.culprits) == (steps, [9, 70])
    assert "order of the other batches could not be recovered" in flat(report)


def test_it_says_when_the_order_is_lost():
    report = why(train(loader_of(TWO_SHORT, 100, sampler=Lazy(), num_workers=1))[1])
    assert report.culprits == [9, 70]
    assert "could not be recovered" in flat(report)


def test_a_dataset_that_overwrites_its_index_argument():
    class Shifted(Made):
        def __getitem__(self, index):
            index = index - 1
            return 1 / (index - 5)

    report = why(train(DataLoader(Shifted(None), 4))[1])
    assert (report.first_failure.batch, report.first_failure.index, report.culprits) == (1, 6, [6])


@pytest.mark.skipif(torch.__version__ < (2, 6), reason="in_order= needs torch 2.6")
def test_batches_that_arrive_out_of_order():
    late = odd_at({0}, lambda _: time.sleep(0.5) or torch.ones(3), odd_at({13}, fail(OSError("gone")), torch.ones(3)))
    steps, error = train(loader_of(late, 24, num_workers=2, in_order=False))
    failure = why(error).first_failure
    assert (failure.batch, failure.index) == (3, 13) and steps < 3


def test_a_stream():
    steps, error = train(DataLoader(Streamed(lambda: map(TWO_SHORT, range(40))), 4))
    assert (why(error).first_failure.batch, why(error).culprits) == (steps, [9])


def test_a_loader_that_was_made_in_the_for_line_and_an_error_that_was_wrapped():
    try:
        try:
            for _ in DataLoader(Made(TWO_SHORT), 4, shuffle=True):
                pass
        except RuntimeError as error:
            raise ValueError("training failed") from error
    except ValueError:
        assert nbh.why(progress=False).culprits == [9]
    else:
        pytest.fail("The loop did not fail.")


@pytest.mark.parametrize(
    "misuse", [lambda batch: batch.view(-1), torch.tensor, lambda batch: torch.nn.Linear(3, 1)(batch)]
)
def test_a_list_taken_for_a_tensor(misuse):
    loader = DataLoader(TensorDataset(torch.ones(8, 3)), 4)
    with pytest.raises((AttributeError, ValueError, TypeError)) as raised:
        for batch in loader:
            misuse(batch)
    report = why(raised.value)
    assert (only(report).kind, report.ok) == ("container", False)
    assert "for (x,) in loader" in report.verdict


def test_a_pair_taken_for_a_tensor():
    loader = DataLoader(TensorDataset(torch.ones(8, 3), torch.ones(8)), 4)
    with pytest.raises(AttributeError) as raised:
        next(iter(loader)).to("cpu")
    assert "for x, y in loader" in why(raised.value).verdict


@pytest.mark.parametrize("unrelated", [lambda batch: 1 / 0, lambda batch: [1].view(), lambda batch: batch @ batch])
def test_an_error_of_the_loop_itself_is_not_blamed_on_the_loader(unrelated, capsys):
    with pytest.raises(Exception) as raised:
        for batch in loader_of(TWO_SHORT):
            unrelated(batch)
    assert why(raised.value) is None
    assert "did not come from a DataLoader" in capsys.readouterr().out


def test_in_a_real_kernel():
    cells = [
        "import torch, nbhelpers as nbh\nnbh.why()",
        "class Cell(torch.utils.data.Dataset):\n"
        "    def __len__(self): return 60\n"
        "    def __getitem__(self, i): return torch.ones(3 - (i == 41))\n"
        "for step, batch in enumerate(torch.utils.data.DataLoader(Cell(), 4, shuffle=True, num_workers=2), 1): pass",
        "report = nbh.why(progress=False)\n"
        "print(report.culprits, report.first_failure.batch == globals().get('step', 0))",
        "loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.ones(8, 3)), 4)\n"
        "for batch in loader: batch.view(-1)",
        "torch.tensor(batch)",
        "print(nbh.why().verdict)",
    ]
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(book, allow_errors=True, timeout=120).execute()
    printed = ["".join(output.get("text", "") for output in cell.outputs) for cell in book.cells]
    assert "Nothing has raised yet" in printed[0]
    assert printed[2] == "[41] True\n"
    assert "for (x,) in loader" in printed[5]
