# Example alerts on what `statebound serve` exports. Servers that share a store report the same figures, hence `max`.
groups:
  - name: statebound
    rules:
      # A series appears with its first run, which increase() would miss. So a missing series counts as zero, provided
      # that the server was being scraped then.
      - record: machine_outcome_reason:runs_ended:15m
        expr: |
          max by (machine, outcome, reason) (
            statebound_runs_ended_total - statebound_runs_ended_total offset 15m
            or statebound_runs_ended_total and on (job, instance) statebound_halted offset 15m
          )

      - alert: RunsNotReachingDone
        expr: |
          sum by (machine) (machine_outcome_reason:runs_ended:15m{outcome!="done"})
            / sum by (machine) (machine_outcome_reason:runs_ended:15m) > 0.2
          and sum by (machine) (machine_outcome_reason:runs_ended:15m) >= 10
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.machine }} are not reaching done"

      # A hand-over is the machine working as drawn. These reasons mean that something is broken.
      - alert: RunsBreaking
        expr: |
          machine_outcome_reason:runs_ended:15m{reason=~"in_doubt|undo_failed|crash_loop|auth|guardrail:overrun"} > 0
        labels: {severity: page}
        annotations:
          summary: "Runs of {{ $labels.machine }} are ending with {{ $labels.reason }}"
