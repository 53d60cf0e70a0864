"""The statuses of a run and the moves between them. The database's constraints derive from this table."""

from collections.abc import Mapping
from enum import StrEnum

from statebound.errors import IllegalTransitionError


class Status(StrEnum):
    PENDING = "PENDING"
    QUEUED = "QUEUED"
    RESERVING_CREDITS = "RESERVING_CREDITS"
    RUNNING = "RUNNING"
    AWAITING_APPROVAL = "AWAITING_APPROVAL"
    APPROVED = "APPROVED"
    PAUSED = "PAUSED"
    COMPLETING = "COMPLETING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"
    TIMED_OUT = "TIMED_OUT"
    INSUFFICIENT_CREDITS = "INSUFFICIENT_CREDITS"


class Phase(StrEnum):
    IDLE = "IDLE"
    RUNNING = "RUNNING"
    SUSPENDED = "SUSPENDED"
    TERMINATED = "TERMINATED"


_S = Status
MOVES: Mapping[Status, tuple[Status, ...]] = {
    _S.PENDING: (_S.QUEUED, _S.CANCELLED),
    _S.QUEUED: (_S.RESERVING_CREDITS, _S.PAUSED, _S.CANCELLED, _S.TIMED_OUT),
    _S.RESERVING_CREDITS: (_S.RUNNING, _S.INSUFFICIENT_CREDITS, _S.FAILED),
    _S.RUNNING: (_S.QUEUED, _S.AWAITING_APPROVAL, _S.COMPLETING, _S.FAILED, _S.TIMED_OUT, _S.CANCELLED),
    _S.AWAITING_APPROVAL: (_S.APPROVED, _S.RUNNING, _S.CANCELLED, _S.TIMED_OUT),
    _S.APPROVED: (_S.RUNNING, _S.COMPLETED, _S.FAILED),
    _S.PAUSED: (_S.QUEUED, _S.CANCELLED),
    _S.COMPLETING: (_S.COMPLETED, _S.FAILED),
    _S.COMPLETED: (),
    _S.FAILED: (),
    _S.CANCELLED: (),
    _S.TIMED_OUT: (),
    _S.INSUFFICIENT_CREDITS: (),
}

ENDED = frozenset(status for status, moves in MOVES.items() if not moves)


def changes(current: Status, wanted: Status) -> bool:
    """Whether the move changes anything. Raises `IllegalTransitionError` if the table does not have it."""
    if wanted is not current and wanted not in MOVES[current]:
        raise IllegalTransitionError(current, wanted)
    return wanted is not current


def phase(status: Status, *, started: bool) -> Phase:
    if status in ENDED:
        return Phase.TERMINATED
    if status is Status.RUNNING:
        return Phase.RUNNING
    return Phase.SUSPENDED if started else Phase.IDLE
