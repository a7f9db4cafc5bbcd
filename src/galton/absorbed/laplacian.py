"""An approximate Cholesky factor of a graph's Laplacian, after Kyng and Sachdeva (2016).

Eliminating a node would join all its neighbours. A random tree on them has the same expectation and makes no fill, so
the factor takes nearly linear time, and preconditions a barely connected graph as well as any other.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from galton.linalg.compiled import compiled


@compiled
def of_table(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, totals: np.ndarray, width: int, most_entries: int
) -> tuple[np.ndarray, ...]:
    """The Laplacian, as CSR, in which each row of a sparse table joins its columns by their product over its total."""
    ends = np.zeros(width + 1, np.int64)
    shared = np.nonzero(starts[1:] - starts[:-1] > 1)[0]
    for row in shared:
        for at in range(starts[row], starts[row + 1]):
            ends[columns[at] + 1] += 1
    ends = ends.cumsum()
    firsts, lasts, shares = np.empty(ends[-1], np.uint32), np.empty(ends[-1], np.uint32), np.empty(ends[-1])
    for row in shared:
        for at in range(starts[row], starts[row + 1]):
            place = ends[columns[at]]
            firsts[place], lasts[place], shares[place] = starts[row], starts[row + 1], values[at] / totals[row]
            ends[columns[at]] += 1
    links, nodes = np.empty(most_entries + width), np.empty(most_entries + width, np.int32)
    heads, latest, count = np.zeros(width + 1, np.int32), np.full(width, -1), 0
    for node in range(width):
        own, latest[node], links[count], nodes[count], count = count, count, 0.0, node, count + 1
        for place in range(ends[node - 1] if node else 0, ends[node]):
            for at in range(firsts[place], lasts[place]):
                other = np.uint32(columns[at])
                if latest[other] < own:
                    latest[other], links[count], nodes[count], count = count, 0.0, other, count + 1
                links[latest[other]] -= shares[place] * values[at]
        heads[node + 1], first = count, own + 1
        links[own] = -links[first:count].sum()
    return links[:count], nodes[:count], heads


@compiled
def factorise(low: np.ndarray, high: np.ndarray, weights: np.ndarray, n_nodes: int) -> tuple[np.ndarray, ...]:
    """Nodes go in order, and node `n_nodes` is the ground. The edges, each from low to high, are overwritten."""
    head, following = np.full(n_nodes + 1, -1), np.empty(len(low), np.int64)
    for edge in range(len(low)):
        following[edge], head[low[edge]] = head[low[edge]], edge
    starts, inverses = np.zeros(n_nodes + 1, np.int64), np.zeros(n_nodes)
    nodes, shares = np.empty(2 * len(low) + 1, np.int32), np.empty(2 * len(low) + 1)
    edge_to, edges, sums = np.full(n_nodes + 1, -1), np.empty(n_nodes + 1, np.int64), np.empty(n_nodes + 1)
    chance = 0.5
    for node in range(n_nodes):
        degree, edge, first = 0, head[node], starts[node]
        while edge >= 0:
            if edge_to[high[edge]] < 0:
                edge_to[high[edge]], edges[degree], degree = edge, edge, degree + 1
            else:
                weights[edge_to[high[edge]]] += weights[edge]
            edge = following[edge]
        if first + degree > len(nodes):
            nodes, shares = np.concatenate((nodes, nodes)), np.concatenate((shares, shares))
        rising, total = edges[:degree][np.argsort(weights[edges[:degree]])], 0.0
        for at, edge in enumerate(rising):
            total += weights[edge]
            nodes[first + at], sums[at], edge_to[high[edge]] = high[edge], total, -1
        starts[node + 1], inverses[node] = first + degree, 1 / total if degree else 0.0
        for at, edge in enumerate(rising):
            shares[first + at] = weights[edge] / total
            if at < degree - 1:
                chance, heavier = (chance + 0.6180339887498949) % 1, total - sums[at]
                other = min(max(np.searchsorted(sums[:degree], sums[at] + chance * heavier), at + 1), degree - 1)
                a, b = nodes[first + at], nodes[first + other]
                weights[edge], high[edge] = shares[first + at] * heavier, max(a, b)
                following[edge], head[min(a, b)] = head[min(a, b)], edge
    return starts, nodes, shares, inverses


@compiled
def solve(starts: np.ndarray, nodes: np.ndarray, shares: np.ndarray, inverses: np.ndarray, right: np.ndarray) -> None:
    """In place, for each row of `right`, whose last entry is the ground's."""
    for values in right:
        for node in range(len(inverses)):
            value = values[node]
            for at in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
                values[np.uint32(nodes[at])] += shares[at] * value
        values[-1] = 0.0
        for node in range(len(inverses) - 1, -1, -1):
            value = values[node] * inverses[node]
            for at in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
                value += shares[at] * values[np.uint32(nodes[at])]
            values[node] = value


def approximate_inverse(block: Any, free: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    links, order = sparse.coo_array(block), np.flatnonzero(free)
    order = order[np.argsort(np.bincount(links.row, minlength=len(free))[order], kind="stable")]  # fewest links first
    places = np.full(len(free), len(order))
    places[order] = np.arange(len(order))
    low, high = places[links.row], places[links.col]
    edges = (low < high) & (links.data < 0)
    factor, padded = factorise(low[edges], high[edges], -links.data[edges], len(order)), np.append(order, 0)

    def solved(residual: np.ndarray) -> np.ndarray:
        solve(*factor, values := residual.take(padded, axis=1))
        return values.take(places, axis=1)

    return solved
