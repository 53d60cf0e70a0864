import random

import networkx
import pytest

from statebound.machine.spec import Row
from statebound.proof.flow import Paths
from statebound.proof.graph import Edge, components


def edge(source, target, most=None):
    row = Row(index=0, source=str(source), event="ok", target=str(target), guard=None, max=most, reason=None)
    return Edge(row.source, row.target, row, ("ok",))


@pytest.mark.parametrize("seed", range(100))
def test_the_flow_equals_network_simplex_within_one_component(seed):
    rng = random.Random(seed)
    size = rng.randint(2, 30)
    rows = [edge(number, number + 1) for number in range(size)] + [edge(size - 1, 0, 1)]
    rows += [edge(*sorted(rng.sample(range(size + 1), 2))) for _ in range(size)]
    rows += [edge(rng.randrange(size), rng.randrange(size), rng.choice([1, 2, 7, 10**6])) for _ in range(size)]
    gains = {row: rng.choice([0, 1, rng.randrange(10**15)]) for row in rows}

    network = networkx.MultiDiGraph()
    network.add_nodes_from([("0", {"demand": -1}), (str(size), {"demand": 1})])
    for row in rows:
        network.add_edge(row.source, row.target, capacity=row.row.max or 10**9, weight=-gains[row])

    assert Paths("0", rows).longest(gains.get) == -networkx.network_simplex(network)[0]


def test_cycles_on_different_branches_do_not_add_up():
    rows = [edge(0, 1), edge(0, 2), edge(1, 1, 10), edge(2, 2, 20), edge(1, 3), edge(2, 3)]
    assert Paths("0", rows).longest(lambda row: 1) == 22


def test_components_come_in_order_at_any_depth():
    rows = [edge(number, number + 1) for number in range(5000)] + [edge(4000, 1)]
    found = components(rows)
    assert [len(states) for states in found] == [1, 4000] + [1] * 1000
    assert (found[0], found[-1]) == (["0"], ["5000"])
