"""The most that any run can gather along its rows.

A run is one unit of flow from the start to a terminal, in which no row carries more than its `max`. So the dearest
such flow is never below the dearest run. Within a strongly connected component, that flow is the dearest circulation
plus the longest path through what the circulation leaves; components are joined by a longest path.

Everything is a whole number, so the result is exact at any size.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush

from statebound.proof.graph import Edge, components

Gain = Callable[[Edge], int]


@dataclass(slots=True, eq=False)
class _Component:
    """`free` holds the inner rows without `max`, each after all that lead to it."""

    states: list[str]
    entries: set[str] = field(default_factory=set)
    free: list[Edge] = field(default_factory=list)
    capped: list[Edge] = field(default_factory=list)
    exits: list[Edge] = field(default_factory=list)


class Paths:
    """The ways through a machine whose every cycle has a row with `max`."""

    def __init__(self, start: str, edges: Sequence[Edge]) -> None:
        self._start = start
        self._components = [_Component(states) for states in components(edges)]
        self._home = home = {state: component for component in self._components for state in component.states}
        home[start].entries.add(start)
        rank = {state: place for place, (state,) in enumerate(components(e for e in edges if e.row.max is None))}
        for edge in sorted(edges, key=lambda edge: rank.get(edge.source, 0)):
            component = home[edge.source]
            if home[edge.target] is component:
                (component.free if edge.row.max is None else component.capped).append(edge)
            else:
                component.exits.append(edge)
                home[edge.target].entries.add(edge.target)

    def longest(self, gain: Gain) -> int:
        """An upper bound on the sum of `gain`, which is never negative, over the rows that one run fires."""
        return _longest(self._components, gain, {self._start: 0})

    def heaviest(self, weights: Mapping[str, int]) -> int:
        """The same for the visits of one run, each of which has its state's weight."""

        def gain(edge: Edge) -> int:
            return weights.get(edge.source, 0)

        weighted = {self._home[state] for state, weight in weights.items() if weight}
        if len(weighted) > 1:
            return self.longest(gain)
        # Most tools are called in one place, and a machine with many should not be walked once for each.
        return max((_longest([only], gain, dict.fromkeys(only.entries, 0)) for only in weighted), default=0)


def _longest(in_order: Sequence[_Component], gain: Gain, best: dict[str, int]) -> int:
    for component in in_order:
        if component.capped:
            best |= _cross(component, gain, {state: best[state] for state in component.entries if state in best})
        for edge in component.exits:
            if edge.source in best:
                best[edge.target] = max(best.get(edge.target, 0), best[edge.source] + gain(edge))
    return max(best.values())


def _cross(component: _Component, gain: Gain, entries: Mapping[str, int]) -> dict[str, int]:
    """The most that a run can have gathered at each state of a component, given what it had at each entry."""
    network = _Network(component, gain)
    network.balance()
    origins = {state: network.level[state] - gathered for state, gathered in entries.items()}
    return {state: network.gained + network.level[state] - loss for state, loss, _ in network.nearest(origins)}


class _Arc:
    """Room for flow along a row or, as its `back`, for taking that flow back."""

    __slots__ = ("back", "gain", "room", "target")
    back: "_Arc"

    def __init__(self, target: str, gain: int, room: int) -> None:
        self.target, self.gain, self.room = target, gain, room


class _Network:
    """Flow within one component, on its way to being the dearest circulation.

    No arc with room ever gains more than the rise in `level` along it, so no cycle has anything left to gain. The
    shortfall is the arc's loss, and flow moves only where that is nil.
    """

    def __init__(self, component: _Component, gain: Gain) -> None:
        self.gained = 0
        self.level = level = dict.fromkeys(component.states, 0)
        self._surplus = dict.fromkeys(component.states, 0)
        self._arcs: dict[str, list[_Arc]] = {state: [] for state in component.states}
        plenty = 1 + sum(edge.row.max or 0 for edge in component.capped)
        onward: dict[str, _Arc] = {}
        for edge in reversed(component.free):
            arc = self._link(edge, gain(edge), plenty)
            if level[edge.target] - arc.gain <= level[edge.source]:
                level[edge.source], onward[edge.source] = level[edge.target] - arc.gain, arc
        for edge in component.capped:
            arc = self._link(edge, gain(edge), edge.row.max or 0)
            if arc.gain > level[edge.target] - level[edge.source]:
                self._send(arc, arc.room)
        # Most of what the capped rows carried back returns along the longest path, which spares `balance` the work.
        for state, arc in reversed(onward.items()):
            self._send(arc, self._surplus[state])

    def balance(self) -> None:
        """Draw every state's lack towards the nearest surplus, until as much flows out of each state as into it."""
        while origins := {state: 0 for state, surplus in self._surplus.items() if surplus > 0}:
            found = self.nearest(origins)
            _, furthest, _ = found[-1]
            for state, loss, arc in reversed(found):
                self.level[state] += furthest - loss
                if arc:
                    self._send(arc, -self._surplus[state])

    def nearest(self, origins: Mapping[str, int]) -> list[tuple[str, int, _Arc | None]]:
        """Each state that can be reached, by rising loss, with the arc that led there (Dijkstra's method).

        Among equal losses the fewest arcs win, which keeps `balance` from going round in circles.
        """
        level, found = self.level, []
        best = {state: (loss, 0, state) for state, loss in origins.items()}
        via: dict[str, _Arc] = {}
        heap = sorted(best.values())
        while heap:
            loss, steps, state = entry = heappop(heap)
            if entry is not best[state]:
                continue
            found.append((state, loss, via.get(state)))
            for arc in self._arcs[state]:
                if arc.room:
                    entry = loss + level[arc.target] - level[state] - arc.gain, steps + 1, arc.target
                    if arc.target not in best or entry < best[arc.target]:
                        best[arc.target], via[arc.target] = entry, arc
                        heappush(heap, entry)
        return found

    def _send(self, arc: _Arc, wanted: int) -> None:
        if wanted > 0:
            amount = min(wanted, arc.room)
            arc.room -= amount
            arc.back.room += amount
            self._surplus[arc.target] += amount
            self._surplus[arc.back.target] -= amount
            self.gained += amount * arc.gain

    def _link(self, edge: Edge, gain: int, room: int) -> _Arc:
        arc, back = _Arc(edge.target, gain, room), _Arc(edge.source, -gain, 0)
        arc.back, back.back = back, arc
        self._arcs[edge.source].append(arc)
        self._arcs[edge.target].append(back)
        return arc
