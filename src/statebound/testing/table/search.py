"""The search for a run through every row, which goes round each capped row up to its `max` and once more."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile

from statebound.machine.events import FAULTS, TERMINALS
from statebound.machine.spec import Machine, Row, Transform
from statebound.proof.graph import Edge, backward, edges, reach
from statebound.testing.sampling.syntax import holds
from statebound.testing.table.conditions import expressions_of
from statebound.testing.table.route import Leg, Stop
from statebound.testing.table.steering import Steering, steer
from statebound.testing.table.walker import Broken, Walker

_FIRST_ROUTES = 4
"""Tries at a row from the stops that the search comes upon by itself."""
_OTHER_ROUTES = 24
_DETOUR = 100
"""Visits beyond the shortest way to a state."""
_VISITS_BEFORE_WINDING = 100
_VISITS_FOR_COUNTERS = 20_000
_LAPS_AFTER_WINDING = 6


class Search:
    """Afterwards `walker` has the coverage, `reached` the states that were entered, and `held` the capped rows."""

    def __init__(self, walker: Walker) -> None:
        self._walker, self._machine = walker, walker.machine
        self._from: dict[str, list[Edge]] = {}
        for edge in edges(self._machine):
            self._from.setdefault(edge.source, []).append(edge)
        self._behind = backward(edges(self._machine))
        self._distances = lru_cache(maxsize=8)(self._distances_to)
        self._tries: Counter[int] = Counter()
        self._first_laps: dict[int, Stop] = {}
        self._stops: list[Stop] = []
        self.reached: dict[str, Stop] = {}
        self.held: set[int] = set()

    def explore(self, start: Stop) -> None:
        self._walker.found.append(start)
        self._spread()
        for edge in edges(self._machine):
            self._try_other_routes(edge)
        # Winding passes by any count of the laps that the machine keeps for itself.
        for stop in list(self._first_laps.values()) if _may_count(self._machine) else ():
            if self._missing and self._walker.effort > 0:
                with suppress(Broken):
                    self._go_round(stop, min(_VISITS_FOR_COUNTERS, self._walker.effort))
                self._spread()

    @property
    def _missing(self) -> bool:
        return any(edge.row.index not in self._walker.followed for edge in edges(self._machine))

    def _spread(self) -> None:
        found = self._walker.found
        while found:
            stop = found.popleft()
            if stop.state in TERMINALS:
                continue
            self._stops.append(stop)
            self.reached.setdefault(stop.state, stop)
            with suppress(Broken):
                self._branch(stop)
            row = stop.leg and stop.leg.row
            if row and row.max is not None and row.index not in self._first_laps:
                self._first_laps[row.index] = stop
                with suppress(Broken):
                    self._go_round(stop, _VISITS_BEFORE_WINDING)

    def _branch(self, stop: Stop) -> None:
        walker = self._walker
        for fault in FAULTS:
            if (stop.state, fault) not in walker.faults and stop is self.reached[stop.state]:
                walker.visit(stop, walker.leg(stop.state, fault))
        for edge in self._from[stop.state]:
            index = edge.row.index
            if index not in walker.followed and self._tries[index] < _FIRST_ROUTES and self._open_events(stop, edge):
                self._tries[index] += 1
                self._take(stop, edge)

    def _open_events(self, stop: Stop, edge: Edge) -> list[str]:
        """The events by which the row can be taken here, as far as the counts of capped rows go."""

        def is_open(event: str) -> bool:
            earlier = takewhile(lambda row: row is not edge.row, self._machine.rows_for(stop.state, event))
            return all(row.guard or stop.has_spent(row) for row in earlier)

        return [] if stop.has_spent(edge.row) else list(filter(is_open, edge.events))

    def _take(self, stop: Stop, edge: Edge) -> Stop | None:
        legs = (self._walker.leg(stop.state, event, edge.row) for event in self._open_events(stop, edge))
        return next(filter(None, (steer(self._walker, stop, leg) for leg in legs)), None)

    def _try_other_routes(self, edge: Edge) -> None:
        """A guard may ask what the run has been through, so come to it by way of the states that it names."""
        walker, index = self._walker, edge.row.index
        if index in walker.followed or edge.source not in self.reached or walker.effort <= 0:
            return
        state = self._machine.states[edge.source]
        read = [*expressions_of(self._machine, state), *(other.row.guard for other in self._from[edge.source])]
        named = {name for expression in read if expression for name in expression.members("output")} - {edge.source}
        distances = self._distances(edge.source)
        origins = [stop for stop in self._stops if stop.state in distances]
        origins.sort(key=lambda stop: (not (stop.leg and stop.leg.state in named), distances[stop.state]))
        for origin in origins[:_OTHER_ROUTES]:
            with suppress(Broken):
                if index not in walker.followed and walker.effort > 0 and (stop := self._approach(origin, edge.source)):
                    self._take(stop, edge)
        self._spread()

    def _distances_to(self, state: str) -> dict[str, int]:
        distances: dict[str, int] = {}
        for each, nearer in reach(self._behind, [state]).items():
            distances[each] = 0 if nearer is None else distances[nearer] + 1
        return distances

    def _approach(self, stop: Stop | None, state: str) -> Stop | None:
        """Go on to `state`, always by the nearest row that can be taken."""
        if stop is None or stop.state == state:
            return stop
        distances = self._distances(state)
        for _ in range(distances.get(stop.state, -_DETOUR) + _DETOUR):
            onward = [edge for edge in self._from[stop.state] if edge.target in distances]
            onward.sort(key=lambda edge: distances[edge.target])
            self._walker.effort -= 1
            stop = next(filter(None, (self._take(stop, edge) for edge in onward)), None)
            if stop is None or stop.state == state:
                return stop
        return None

    def _go_round(self, stop: Stop, visits: int) -> None:
        """Take the capped row that led to `stop` until it is spent. After `visits`, wind the counts on."""
        walker, leg = self._walker, stop.leg
        assert leg is not None and leg.row is not None
        wind_at, spare_laps = walker.effort - visits, _LAPS_AFTER_WINDING
        while spare_laps and (back := self._approach(stop, leg.state)):
            if back.has_spent(leg.row):
                self._pass_ceiling(back, leg, leg.row)
                return
            walker.effort -= 1
            winding = walker.effort < wind_at
            spare_laps -= winding
            following = steer(walker, back, replace(leg, wound=self._skipped_laps(back, leg.row) if winding else {}))
            if following is None or following.leg is None:
                self._revisit(back)
                return
            stop, leg = following, following.leg
            assert leg.row is not None

    def _skipped_laps(self, stop: Stop, row: Row) -> dict[int, int]:
        """What the last lap would add to each capped row, if it were repeated until one of them had one lap left."""
        lap = Counter([row.index])
        for _, leg in takewhile(lambda step: step[1].row is not row, stop.back()):
            lap.update([leg.row.index] if leg.row and leg.row.max is not None else [])
        rows = self._machine.rows
        laps = min(((rows[index].max or 0) - stop.fired[index]) // count for index, count in lap.items()) - 1
        return {index: count * laps for index, count in lap.items()} if laps > 0 else {}

    def _pass_ceiling(self, stop: Stop, leg: Leg, row: Row) -> None:
        """The oracle fails the visit if the row fires once more."""
        self._revisit(stop)
        steering = Steering(self._walker, stop, leg)
        steering.needs += [*steering.conditions.event(steering.last), *steering.conditions.guard(row, steering.last)]
        if steered := steering.follow(steering.last):
            stop, leg = steered, replace(leg, value=steering.values[str(steering.last)])
        after, bench = self._walker.visit(stop, replace(leg, wound={}))
        scope = {"input": stop.input, "output": bench.run.output, "event": bench.run.event}
        if after and (row.guard is None or holds(row.guard, scope)):
            self.held.add(row.index)

    def _revisit(self, stop: Stop) -> None:
        """The end of a loop is where the rows out of it may open."""
        self._walker.found.append(stop)
        self._tries.subtract(edge.row.index for edge in self._from[stop.state])


def _may_count(machine: Machine) -> bool:
    """Whether a transform builds on what a transform gave."""
    values = {name: state.value for name, state in machine.states.items() if isinstance(state, Transform)}
    return any(value and value.members("output") & values.keys() for value in values.values())
