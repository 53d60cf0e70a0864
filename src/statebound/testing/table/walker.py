"""Takes runs along legs, checks every visit, and keeps the tally of what has been seen."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from random import Random

from statebound.kernel.state import RunState
from statebound.machine import spec
from statebound.machine.events import FAULTS
from statebound.testing.table.bench import Bench, begun, forked
from statebound.testing.table.conditions import input_read_in
from statebound.testing.table.givens import Givens
from statebound.testing.table.oracle import Oracle
from statebound.testing.table.route import Leg, Stop
from statebound.values import Json, as_text

_KEPT_RUNS = 256
_EFFORT = 50_000
_EFFORT_PER_ROW = 100


class Broken(Exception):
    """The kernel did not do what the table says, so nothing that follows from this visit can be trusted."""


class Walker:
    def __init__(self, machine: spec.Machine, givens: Givens) -> None:
        self.machine, self.givens = machine, givens
        self.rng = Random(0)
        self.effort = _EFFORT + _EFFORT_PER_ROW * len(machine.rows)
        """The visits that may still be spent on trying again. It is no clock, so that each test gives the same."""
        self.covered: set[int] = set()
        self.followed: set[int] = set()
        """The covered rows that the search has a stop for: not those taken by an event that was not meant."""
        self.faults: set[tuple[str, str]] = set()
        self.failures: dict[str, str] = {}
        """By state: the first thing that went wrong in it."""
        self.obstacles: dict[int, str] = {}
        """By row: the message of a fault that came in its way."""
        self.found: deque[Stop] = deque()
        """A stop for each move that is new, to go on from."""
        self.passable: dict[str, Stop] = {}
        """By state: a stop from which it has succeeded."""
        self.input_read_in = cache(lambda state: input_read_in(machine, state))
        self._moves: set[tuple[str, int]] = set()
        self._worked: dict[tuple[str, str, int | None], Json] = {}
        self._oracle = Oracle(machine)
        self._kept: deque[Stop] = deque()
        self._usual = cache(lambda state, event: givens.of(state, event).draw(self.rng))

    def leg(self, state: str, event: str, row: spec.Row | None = None) -> Leg:
        """With the value that last took this row, which saves solving it again and makes a looped write a repeat."""
        return Leg(
            state, event, self._worked.get((state, event, row.index if row else None), self._usual(state, event)), row
        )

    def with_input(self, stop: Stop, input: Json) -> Stop:
        """The same stop, for an input that differs only in what the run has not read yet."""
        other = replace(stop, input=input, run=None)
        self._keep(other, forked(self._run_at(stop), input))
        return other

    def visit(self, stop: Stop, leg: Leg) -> tuple[Stop | None, Bench]:
        """The next stop, by whichever row, or None if the state emitted another event. Raises `Broken`."""
        bench = self.play(stop, leg, Bench)
        move = bench.move
        assert move is not None
        if leg.event in FAULTS and (move.event == leg.event or move.row is None):
            self.faults.add((stop.state, leg.event))
        if move.row is None or move.event != leg.event:
            if leg.row and move.event in FAULTS:
                self.obstacles[leg.row.index] = as_text(bench.run.event["data"])
            return None, bench
        row, fired = self.machine.rows[move.row], _fired(stop, leg)
        if row.max is not None:
            fired[row.index] = fired.get(row.index, 0) + 1
        after = Stop(move.to, stop.input, None, fired, stop, replace(leg, row=row))
        self._keep(after, bench.run)
        self._worked[stop.state, leg.event, row.index] = leg.value
        if move.event == bench.state.success:
            self.passable.setdefault(stop.state, stop)
        if (stop.state, row.index) not in self._moves:
            self._moves.add((stop.state, row.index))
            self.followed.add(row.index)
            self.found.append(after)
        return after, bench

    def play(self, stop: Stop, leg: Leg, make_bench: Callable[[RunState, Leg], Bench]) -> Bench:
        """Make the visit on a copy of the run, and hold it against the table. Raises `Broken`."""
        try:
            before = self._run_at(stop)
            bench = make_bench(_fork(before, stop.input, leg), leg).play()
            objection = next(self._oracle.objections(bench, before, _fired(stop, leg)), None)
        except Exception as error:
            objection = f"the kernel raised {type(error).__name__}: {error}"
        if objection:
            self.failures.setdefault(stop.state, objection)
            raise Broken
        if bench.move and bench.move.row is not None:
            self.covered.add(bench.move.row)
        return bench

    def _run_at(self, stop: Stop) -> RunState:
        legs, origin = [], stop
        while origin.run is None and origin.before and origin.leg:
            legs.append(origin.leg)
            origin = origin.before
        run = origin.run or begun(self.machine, stop.input)
        for leg in reversed(legs):
            run = Bench(_fork(run, stop.input, leg), leg).play().run
        self._keep(stop, run)
        return run

    def _keep(self, stop: Stop, run: RunState) -> None:
        if stop.run is None:
            stop.run = run
            self._kept.append(stop)
            if len(self._kept) > _KEPT_RUNS:
                self._kept.popleft().run = None


def _fired(stop: Stop, leg: Leg) -> dict[int, int]:
    """The counts of the capped rows as the visit begins."""
    return {**stop.fired, **{row: stop.fired[row] + laps for row, laps in leg.wound.items()}}


def _fork(run: RunState, input: Json, leg: Leg) -> RunState:
    fork = forked(run, input)
    for row, laps in leg.wound.items():
        fork.fired[row] = fork.fired.get(row, 0) + laps
    return fork
