"""The names that every machine shares: terminals, faults and verdicts."""

DONE = "done"
ESCALATE = "escalate"
ABORT = "abort"
TERMINALS = (DONE, ESCALATE, ABORT)

ANY_STATE = "*"
ANY_FAULT = "fault"
FAULTS = ("timeout", "budget_low", "policy", "tool_err", "gave_up", "error", "human_reject", "partial_failure")

EVAL_PASS = "eval_pass"
EVAL_FAIL = "eval_fail"
HUMAN_APPROVE = "human_approve"
