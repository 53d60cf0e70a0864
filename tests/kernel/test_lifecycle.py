from itertools import product

import pytest

from statebound import IllegalTransitionError
from statebound.kernel.lifecycle import Status, changes, phase

TABLE = {
    "PENDING": "QUEUED CANCELLED",
    "QUEUED": "RESERVING_CREDITS PAUSED CANCELLED TIMED_OUT",
    "RESERVING_CREDITS": "RUNNING INSUFFICIENT_CREDITS FAILED",
    "RUNNING": "QUEUED AWAITING_APPROVAL COMPLETING FAILED TIMED_OUT CANCELLED",
    "AWAITING_APPROVAL": "APPROVED RUNNING CANCELLED TIMED_OUT",
    "APPROVED": "RUNNING COMPLETED FAILED",
    "PAUSED": "QUEUED CANCELLED",
    "COMPLETING": "COMPLETED FAILED",
    "COMPLETED": "",
    "FAILED": "",
    "CANCELLED": "",
    "TIMED_OUT": "",
    "INSUFFICIENT_CREDITS": "",
}


def test_there_are_thirteen_statuses():
    assert list(Status) == list(TABLE)


@pytest.mark.parametrize(("current", "wanted"), list(product(TABLE, TABLE)))
def test_each_pair_of_statuses(current, wanted):
    if current == wanted or wanted in TABLE[current].split():
        assert changes(Status(current), Status(wanted)) is (current != wanted)
    else:
        with pytest.raises(IllegalTransitionError, match=f"is {current} cannot become {wanted}$"):
            changes(Status(current), Status(wanted))


@pytest.mark.parametrize(
    ("status", "started", "expected"),
    [
        ("QUEUED", False, "IDLE"),
        ("PAUSED", False, "IDLE"),
        ("RUNNING", True, "RUNNING"),
        ("QUEUED", True, "SUSPENDED"),
        ("PAUSED", True, "SUSPENDED"),
        ("AWAITING_APPROVAL", True, "SUSPENDED"),
        ("CANCELLED", False, "TERMINATED"),
        ("COMPLETED", True, "TERMINATED"),
    ],
)
def test_the_phase_is_derived(status, started, expected):
    assert phase(Status(status), started=started) == expected
