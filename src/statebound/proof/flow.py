"""The most that any run can gather along its rows.

A run is one unit of flow from the start to a terminal, in which no row carries more than its `max`. So the dearest
such flow is never below the dearest run. Within a strongly connected component, that flow is the dearest circulation
plus the longest path through what the circulation leaves; components are joined by a longest path.

Everything is a whole number, so the result is exact at any size.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush

from statebound.proof.graph import Edge, components

Gain = Callable[[Edge], int]


@dataclass(slots=True)
class _Component:
    """`free` holds the inner rows without `max`, each after all that lead to it."""

    states: list[str]
    free: list[Edge] = field(default_factory=list)
    capped: list[Edge] = field(default_factory=list)
    exits: list[Edge] = field(default_factory=list)


class Paths:
    """The ways through a machine whose every cycle has a row with `max`."""

    def __init__(self, start: str, edges: Sequence[Edge]) -> None:
        self._start = start
        self._components = [_Component(states) for states in components(edges)]
        home = {state: component for component in self._components for state in component.states}
        rank = {state: place for place, (state,) in enumerate(components(e for e in edges if e.row.max is None))}
        for edge in sorted(edges, key=lambda edge: rank.get(edge.source, 0)):
            component = home[edge.source]
            inner = component.free if edge.row.max is None else component.capped
            (inner if home[edge.target] is component else component.exits).append(edge)

    def longest(self, gain: Gain) -> int:
        """An upper bound on the sum of `gain`, which is never negative, over the rows that one run fires."""
        best = {self._start: 0}
        for component in self._components:
            if component.capped:
                best |= _cross(component, gain, {state: best[state] for state in component.states if state in best})
            for edge in component.exits:
                if edge.source in best:
                    best[edge.target] = max(best.get(edge.target, 0), best[edge.source] + gain(edge))
        return max(best.values())


def _cross(component: _Component, gain: Gain, entries: Mapping[str, int]) -> dict[str, int]:
    """The most that a run can have gathered at each state of a component, given what it had at each entry."""
    network = _Network(component, gain)
    cycles = sum(network.admit(edge, gain(edge)) for edge in component.capped)
    origins = {state: network.level[state] - gathered for state, gathered in entries.items()}
    return {state: cycles + network.level[state] - loss for state, loss, _ in network.nearest(origins)}


class _Arc:
    """Room for flow along a row or, as its `back`, for taking that flow back."""

    __slots__ = ("back", "gain", "room", "target")
    back: "_Arc"

    def __init__(self, target: str, gain: int, room: int) -> None:
        self.target, self.gain, self.room = target, gain, room


class _Network:
    """A dearest circulation, kept so while the capped rows are admitted one by one.

    No arc with room gains more than the rise in `level` along it. That proves that no cycle has anything left to
    gain, and makes each arc's shortfall, its loss, a length that Dijkstra's method can use.
    """

    def __init__(self, component: _Component, gain: Gain) -> None:
        self.level = level = dict.fromkeys(component.states, 0)
        self._arcs: dict[str, list[_Arc]] = {state: [] for state in component.states}
        plenty = 1 + sum(edge.row.max or 0 for edge in component.capped)
        for edge in component.free:
            arc = self._link(edge, gain(edge), plenty)
            level[edge.target] = max(level[edge.target], level[edge.source] + arc.gain)

    def admit(self, edge: Edge, gain: int) -> int:
        """Add a capped row, go round its dearest cycles while they gain, and return what they gained."""
        arc = self._link(edge, gain, 0)
        left, gained = edge.row.max or 0, 0
        while left and (excess := self.level[edge.source] + gain - self.level[edge.target]) > 0:
            way = self._way_round(edge, excess)
            if way is not None:
                times = min([left, *(step.room for step in way)])
                for step in way:
                    step.room -= times
                    step.back.room += times
                left -= times
                gained += times * (gain + sum(step.gain for step in way))
        arc.room, arc.back.room = left, (edge.row.max or 0) - left
        return gained

    def nearest(self, origins: Mapping[str, int]) -> Iterator[tuple[str, int, _Arc | None]]:
        """Each state that can be reached, by rising loss, with the arc that led there."""
        level, losses = self.level, dict(origins)
        via: dict[str, _Arc] = {}
        heap = [(loss, state) for state, loss in origins.items()]
        heapify(heap)
        while heap:
            loss, state = heappop(heap)
            if loss > losses[state]:
                continue
            yield state, loss, via.get(state)
            base = loss - level[state]
            for arc in self._arcs[state]:
                if arc.room:
                    further = base + level[arc.target] - arc.gain
                    if arc.target not in losses or further < losses[arc.target]:
                        losses[arc.target], via[arc.target] = further, arc
                        heappush(heap, (further, arc.target))

    def _way_round(self, edge: Edge, excess: int) -> list[_Arc] | None:
        """The best way from a row's target back to its source, if it loses less than `excess`. Mends the levels."""
        passed: dict[str, tuple[int, _Arc | None]] = {}
        horizon = excess
        for state, loss, arc in self.nearest({edge.target: 0}):
            if loss >= excess:
                break
            passed[state] = loss, arc
            if state == edge.source:
                horizon = loss
                break
        for state, (loss, _) in passed.items():
            self.level[state] += horizon - loss
        if edge.source not in passed:
            return None
        way, state = [], edge.source
        while arc := passed[state][1]:
            way.append(arc)
            state = arc.back.target
        return way

    def _link(self, edge: Edge, gain: int, room: int) -> _Arc:
        arc, back = _Arc(edge.target, gain, room), _Arc(edge.source, -gain, 0)
        arc.back, back.back = back, arc
        self._arcs[edge.source].append(arc)
        self._arcs[edge.target].append(back)
        return arc
