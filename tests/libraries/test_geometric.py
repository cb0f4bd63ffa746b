import pytest
import torch

pytest.importorskip("torch_geometric")

from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import DataLoader

from tests.libraries.checking import assert_blames, assert_healthy, assert_traced, diagnosed, with_and_without_workers
from tests.loaders import noise


def graph(index, features=3):
    """Graphs differ in their numbers of nodes and edges, and some have no edge."""
    nodes, edges = 4 + index % 5, 0 if index == 11 else 3 + index % 7
    ends = (noise(index, 2, edges) * nodes).long()
    return Data(x=noise(index, nodes, features), edge_index=ends, y=torch.tensor([index % 2]))


def mixed(index):
    data, plain = HeteroData(), graph(index)
    data["atom"].x, data["atom", "bond", "atom"].edge_index = plain.x, plain.edge_index
    return data


@with_and_without_workers
@pytest.mark.parametrize(("make", "field"), [(graph, "x"), (mixed, "atom/x")])
def test_healthy_graphs_and_one_with_a_nan(make, field, workers):
    graphs = [make(index) for index in range(24)]
    assert_healthy(lambda: DataLoader(graphs, 4, shuffle=True, num_workers=workers))
    graphs[7].node_stores[0].x[0, 0] = torch.nan
    report = diagnosed(DataLoader(graphs, 4, num_workers=workers))
    assert_blames(report, 7, field=field)
    assert sum(batch.num_graphs for batch in report.fix(quiet=True)) == 23


def test_a_graph_with_other_features():
    graphs = [graph(index, 2 if index == 7 else 3) for index in range(24)]
    assert type(assert_traced(lambda: DataLoader(graphs, 4, shuffle=True), 7)) is DataLoader
