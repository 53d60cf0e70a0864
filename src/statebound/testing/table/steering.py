"""Changes the values on a route until the kernel follows it: solve, replay, and learn from where it strays."""

from dataclasses import replace

from statebound.testing.sampling.syntax import Node
from statebound.testing.table.bench import Bench
from statebound.testing.table.conditions import INPUT, Conditions
from statebound.testing.table.givens import Given
from statebound.testing.table.route import Leg, Stop
from statebound.testing.table.solving import Solver
from statebound.testing.table.terms import negated, picked, value_of
from statebound.testing.table.walker import Walker
from statebound.values import Json

_TRIES = 16
_HOPELESS_TRIES = 2
_EFFORT_OF_SOLVING = 5
_EFFORT_OF_FAILING = 50


def steer(walker: Walker, stop: Stop, leg: Leg) -> Stop | None:
    """The stop after `leg`, by the rows that led to `stop` but with any values. None if none are found."""
    after, bench = walker.visit(stop, leg)
    if after and after.leg and after.leg.row is leg.row:
        return after
    steering = Steering(walker, stop, leg)
    steering.learn(steering.last, bench)
    return steering.follow(steering.last + 1)


class Steering:
    """The route is that to `stop`, and then `leg`, whose number is `last`. Add to `needs` whatever else must hold."""

    def __init__(self, walker: Walker, stop: Stop, leg: Leg) -> None:
        trail = [(stop, leg), *stop.back()][::-1]
        self._walker = walker
        self._stops, self._legs = [stop for stop, _ in trail], [leg for _, leg in trail]
        self._extra: dict[str, Given] = {}
        self._faulted: Node | None = None
        self.last = len(trail) - 1
        self.conditions = Conditions(walker.machine, self._legs)
        self.needs: list[Node] = []
        self.values = {INPUT: stop.input} | {str(at): leg.value for at, leg in enumerate(self._legs)}

    @property
    def is_met(self) -> bool:
        return all(value_of(term, self.values) is True for term in self.needs)

    def add_given(self, name: str, given: Given) -> None:
        self._extra[name], self.values[name] = given, given.draw(self._walker.rng)

    def learn(self, at: int, bench: Bench) -> None:
        """Require what would have kept this visit to its leg."""
        machine, conditions, leg, move = self._walker.machine, self.conditions, self._legs[at], bench.move
        assert move is not None and leg.row is not None
        needs = [*conditions.event(at), *conditions.guard(leg.row, at)]
        for row in machine.rows_for(leg.state, leg.event):
            # Most guards exclude each other, so the rest of them are weighed only once a first try has missed.
            rival = row.index < leg.row.index and (bool(self.needs) or move.row in (None, row.index))
            if rival and not self._stops[at].has_spent(row):
                needs += map(negated, conditions.guard(row, at))
        known = set(self.needs)
        self.needs += [term for term in needs if term not in known]
        self._faulted = conditions.reads(at) if move.reason == "expression" else None

    def follow(self, legs: int) -> Stop | None:
        """The stop after this many legs of the route, or None if no values are found that lead there."""
        walker, hopeless = self._walker, 0
        sound, replayed = min(legs, self.last), dict(self.values)
        solver = Solver(self.values, self._given, walker.rng)
        for _ in range(_TRIES):
            if walker.effort <= 0 or hopeless == _HOPELESS_TRIES:
                break
            walker.effort -= _EFFORT_OF_SOLVING
            if self._faulted:
                solver.shake(self._faulted)
            if not solver.satisfy(self.needs):
                hopeless += 1
                walker.effort -= _EFFORT_OF_FAILING
                # A term with no value may only be past the solver, so then the kernel is still asked.
                if any(value_of(term, self.values) is False for term in self.needs):
                    continue
            if legs > self.last and self.values == replayed:
                solver.shake(self.conditions.reads(sound))
            sound, replayed = self._replay(self._first_changed(replayed, sound), legs), dict(self.values)
            if sound == legs:
                return self._stops[legs]
        return None

    def _given(self, name: str) -> Given:
        givens = self._walker.givens
        if name.isdigit():
            return givens.of(self._legs[int(name)].state, self._legs[int(name)].event)
        return givens.input if name == INPUT else self._extra[name]

    def _first_changed(self, before: dict[str, Json], sound: int) -> int:
        """The legs before this one read nothing that has changed, so they need not be run again."""
        old, new = before[INPUT], self.values[INPUT]
        changed: set[str | int | None] = set() if old is new else {None}
        if changed and isinstance(old, dict) and isinstance(new, dict):
            changed |= {key for key in old | new if picked(old, (key,)) is not picked(new, (key,))}
        elif changed:
            return 0
        for at, leg in enumerate(self._legs[:sound]):
            if self.values[str(at)] is not before[str(at)] or changed & self._walker.input_read_in(leg.state):
                return at
        return sound

    def _replay(self, first: int, legs: int) -> int:
        """How many legs went as planned."""
        del self._stops[first + 1 :]
        self._stops[first] = self._walker.with_input(self._stops[first], self.values[INPUT])
        for at in range(first, legs):
            leg = self._legs[at] = replace(self._legs[at], value=self.values[str(at)])
            self._walker.effort -= 1
            after, bench = self._walker.visit(self._stops[at], leg)
            if not (after and after.leg and after.leg.row is leg.row):
                self.learn(at, bench)
                return at
            self._stops.append(after)
        return legs
