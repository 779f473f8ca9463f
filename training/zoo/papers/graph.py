"""Message passing, with the gathers and scatters that PyTorch Geometric uses."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.zoo.papers.design import CPU, CPU_TRAINING, Batch, Design, Model, mlp, repeated

# Nodes, edges, features and classes of public benchmarks. The last two are mini-batches of small graphs.
_GRAPHS = {
    "cora": (2708, 10556, 1433, 7),
    "citeseer": (3327, 9104, 3703, 6),
    "pubmed": (19717, 88648, 500, 3),
    "arxiv": (169343, 1166243, 128, 40),
    "reddit": (232965, 114615892, 602, 41),
    "products": (2449029, 123718280, 100, 47),
    "proteins": (4957, 18422, 3, 2),
    "zinc": (2963, 6374, 28, 1),
}


def _edges(nodes: int, edges: int) -> Tensor:
    return torch.randint(nodes, (2, edges))


def _scatter_sum(messages: Tensor, target: Tensor, nodes: int) -> Tensor:
    index = target.view(-1, *[1] * (messages.ndim - 1)).expand_as(messages)
    return messages.new_zeros(nodes, *messages.shape[1:]).scatter_add_(0, index, messages)


def _degrees(x: Tensor, target: Tensor) -> Tensor:
    return _scatter_sum(x.new_ones(len(target)), target, len(x)).clamp(min=1)


def _with_self_loops(edges: Tensor, nodes: int) -> Tensor:
    return torch.cat([edges, torch.arange(nodes).repeat(2, 1)], 1)


class GCNConv(nn.Module):
    """Kipf and Welling 2017."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.bias = nn.Linear(inputs, outputs, bias=False), nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        source, target = _with_self_loops(edges, len(x))
        scale = _degrees(x, target).pow(-0.5)
        messages = (scale[source] * scale[target])[:, None] * self.linear(x).index_select(0, source)
        return _scatter_sum(messages, target, len(x)) + self.bias


class SparseGraphConvolution(nn.Module):
    """The same layer as a product with the sparse adjacency matrix."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs))

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        adjacency = torch.sparse_coo_tensor(edges, x.new_ones(edges.shape[1]), (len(x), len(x)))
        return torch.sparse.mm(adjacency, torch.mm(x, self.weight))


class SAGEConv(nn.Module):
    """Hamilton et al. 2017."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.neighbours, self.root = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs, bias=False)

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        source, target = edges
        mean = _scatter_sum(x.index_select(0, source), target, len(x)) / _degrees(x, target)[:, None]
        return self.neighbours(mean) + self.root(x)


class GATConv(nn.Module):
    """Veličković et al. 2018."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        heads = 1 if outputs % 8 else 8
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.attention = nn.Parameter(torch.randn(2, heads, outputs // heads))

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        nodes = len(x)
        source, target = _with_self_loops(edges, nodes)
        x = self.linear(x).view(nodes, *self.attention.shape[1:])
        sent, received = ((x * vector).sum(-1) for vector in self.attention)
        scores = functional.leaky_relu(sent.index_select(0, source) + received.index_select(0, target), 0.2)
        index = target[:, None].expand_as(scores)
        largest = torch.zeros_like(sent).scatter_reduce_(
            0, index, scores.detach(), "amax", include_self=False
        )
        weights = (scores - largest.index_select(0, target)).exp()
        weights = weights / _scatter_sum(weights, target, nodes).index_select(0, target)
        return _scatter_sum(weights[..., None] * x.index_select(0, source), target, nodes).flatten(1)


class GINConv(nn.Module):
    """Xu et al. 2019."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.update = mlp(inputs, outputs, outputs).insert(1, nn.BatchNorm1d(outputs))
        self.epsilon = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        return self.update(
            (1 + self.epsilon) * x + _scatter_sum(x.index_select(0, edges[0]), edges[1], len(x))
        )


class EdgeConv(nn.Module):
    """Wang et al. 2019."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.message = mlp(2 * inputs, outputs, outputs)

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        neighbour, centre = (x.index_select(0, ends) for ends in edges)
        messages = self.message(torch.cat([centre, neighbour - centre], 1))
        index = edges[1][:, None].expand_as(messages)
        return messages.new_zeros(len(x), messages.shape[1]).scatter_reduce(0, index, messages, "amax")


class Net(Model):
    def __init__(self, layer: Callable[[int, int], nn.Module], graph: str, width: int, depth: int) -> None:
        super().__init__()
        nodes, edges, features, classes = _GRAPHS[graph]
        self.layers = nn.ModuleList(
            layer(*pair) for pair in pairwise((features, *[width] * (depth - 1), classes))
        )
        self.example = lambda batch: (Batch(nodes, batch.dtype).floats(features), _edges(nodes, edges))

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        for layer in self.layers[:-1]:
            x = functional.dropout(layer(x, edges).relu(), 0.5, self.training)
        return self.layers[-1](x, edges).log_softmax(1)


class SchNet(Model):
    """Schütt et al. 2017: filters computed from the distances between atoms."""

    def __init__(self, width: int, depth: int, gaussians: int, atoms: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(100, width)
        self.register_buffer("centres", torch.linspace(0, 10, gaussians))
        self.filters = repeated(depth, lambda: mlp(gaussians, width, width, activation=nn.Softplus))
        self.before = repeated(depth, lambda: nn.Linear(width, width, bias=False))
        self.after = repeated(depth, lambda: mlp(width, width, width, activation=nn.Softplus))
        self.energy = mlp(width, width // 2, 1, activation=nn.Softplus)
        self.example = lambda batch: (
            torch.randint(100, (atoms,)),
            Batch(atoms, batch.dtype).floats(3),
            _edges(atoms, 17 * atoms + 6),
        )

    def forward(self, elements: Tensor, positions: Tensor, edges: Tensor) -> Tensor:
        source, target = edges
        distances = (positions[source] - positions[target]).norm(dim=-1, keepdim=True)
        basis, cutoff = torch.exp(-((distances - self.centres) ** 2)), 0.5 * (torch.cos(distances) + 1)
        x = self.embedding(elements)
        for filters, before, after in zip(self.filters, self.before, self.after, strict=True):
            messages = before(x).index_select(0, source) * filters(basis) * cutoff
            x = x + after(_scatter_sum(messages, target, len(x)))
        return self.energy(x)


class MeshGraphNet(Model):
    """Pfaff et al. 2021: a message-passing network that updates edges as well as nodes."""

    def __init__(self, width: int, depth: int, nodes: int) -> None:
        super().__init__()

        def block(inputs: int) -> nn.Module:
            return mlp(inputs, width, width, width).append(nn.LayerNorm(width))

        self.node_encoder, self.edge_encoder, self.decoder = block(11), block(3), mlp(width, width, 2)
        self.edge_updates = repeated(depth, lambda: block(3 * width))
        self.node_updates = repeated(depth, lambda: block(2 * width))
        edges = 6 * nodes - 322
        self.example = lambda batch: (
            Batch(nodes, batch.dtype).floats(11),
            Batch(edges, batch.dtype).floats(3),
            _edges(nodes, edges),
        )

    def forward(self, x: Tensor, links: Tensor, edges: Tensor) -> Tensor:
        x, links = self.node_encoder(x), self.edge_encoder(links)
        for edge_update, node_update in zip(self.edge_updates, self.node_updates, strict=True):
            links = links + edge_update(torch.cat([links, x[edges[0]], x[edges[1]]], 1))
            x = x + node_update(torch.cat([x, torch.zeros_like(x).index_add_(0, edges[1], links)], 1))
        return self.decoder(x)


def _stacked(name: str, layer: type[nn.Module], *sizes: tuple[str, int, int]) -> Design:
    """The first size is small enough to really train."""
    return Design(name, "Graph", "GNN", partial(Net, layer), sizes, {sizes[0]: (CPU_TRAINING,)})


DESIGNS = (
    _stacked("GCN", GCNConv, ("cora", 16, 2), ("pubmed", 64, 2), ("arxiv", 256, 3), ("zinc", 145, 4)),
    _stacked(
        "GraphSAGE",
        SAGEConv,
        ("proteins", 64, 3),
        ("reddit", 256, 2),
        ("products", 256, 3),
        ("arxiv", 1024, 7),
    ),
    _stacked("GAT", GATConv, ("citeseer", 64, 2), ("cora", 64, 2), ("products", 512, 3), ("arxiv", 768, 3)),
    _stacked("GIN", GINConv, ("proteins", 32, 5), ("zinc", 300, 5), ("pubmed", 64, 3), ("cora", 128, 3)),
    _stacked("EdgeConv", EdgeConv, ("proteins", 64, 3), ("pubmed", 128, 4), ("zinc", 256, 4)),
    Design(
        "SparseGCN",
        "Graph",
        "GNN",
        partial(Net, SparseGraphConvolution),
        lineage="GCN",
        real={("cora", 16, 2): (CPU_TRAINING,), ("pubmed", 64, 3): (CPU,), ("citeseer", 128, 2): (CPU,)},
    ),
    Design("SchNet", "Graph", "GNN", SchNet, [(128, 6, 50, 1153), (64, 3, 25, 577), (1024, 5, 200, 4931)]),
    Design("MeshGraphNet", "Graph", "GNN", MeshGraphNet, [(128, 15, 1885), (64, 10, 5233), (512, 16, 40962)]),
)
