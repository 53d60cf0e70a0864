"""All that one `statebound test` found."""

from dataclasses import asdict, dataclass

from statebound.machine.events import FAULTS
from statebound.machine.spec import Machine
from statebound.testing.cases.judging import Score
from statebound.testing.results import Result
from statebound.testing.simulation import Simulation
from statebound.testing.table.coverage import Coverage
from statebound.values import Json, decimal_text


@dataclass(frozen=True)
class Report:
    machine: Machine
    coverage: Coverage
    score: Score | None = None
    simulation: Simulation | None = None

    @property
    def results(self) -> list[Result]:
        coverage, cases = self.coverage, self.score.results if self.score else []
        return [*coverage.rows, *coverage.states, *coverage.ceilings, *cases, *self._simulated()]

    @property
    def failures(self) -> list[Result]:
        """A live case that was cut short is among them, since it was asked for and did not pass."""
        unfinished = ("case", "skipped")
        return [each for each in self.results if each.status == "failed" or (each.kind, each.status) == unfinished]

    @property
    def gaps(self) -> list[Result]:
        """What the generated tests did not get to."""
        return [each for each in self.results if each.status == "skipped" and each.kind != "case"]

    def to_json(self) -> dict[str, Json]:
        coverage, failures = self.coverage, self.failures
        return {
            "ok": not failures,
            "machine": self.machine.id,
            "rows": len(coverage.rows),
            "covered": _passed(coverage.rows),
            "failures": list(map(asdict, failures)),
            "uncovered": [asdict(gap) for gap in self.gaps if gap.kind == "row"],
            "faults": {"total": len(coverage.states) * len(FAULTS), "driven": coverage.faults},
            "ceilings": {"total": len(coverage.ceilings), "held": _passed(coverage.ceilings)},
            "unreached": [asdict(gap) for gap in self.gaps if gap.kind != "row"],
            "cases": self.score and self._cases(self.score),
            "simulation": self.simulation and self.simulation.to_json(),
        }

    def _cases(self, score: Score) -> dict[str, Json]:
        return {
            "machine": self.machine.id,
            "scripted": score.scripted,
            "total": len(score.results),
            "passed": score.passed,
            "pass_rate": score.passed / len(score.results),
            "spent_usd": decimal_text(score.spent_usd),
            "model_calls": score.model_calls,
            "missing_tools": score.missing_tools,
            "results": list(map(asdict, score.results)),
        }

    def _simulated(self) -> list[Result]:
        if self.simulation is None:
            return []
        machine = self.machine
        failed = [
            Result("simulation", machine.id, f"seed {each.seed}", "failed", f"{each.rule}: {each.why}", machine.file)
            for each in self.simulation.failures
        ]
        return failed or [Result("simulation", machine.id, "every seed", "passed", None, machine.file)]


def _passed(results: list[Result]) -> int:
    return sum(result.status == "passed" for result in results)
