"""The result of one test, of whatever kind."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Result:
    """`status` is `passed`, `failed` or `skipped`, which is never a pass. `message` says why it did not pass."""

    kind: str
    machine: str
    name: str
    status: str
    message: str | None = None
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file or self.machine, self.line) if part is not None)
        name = self.name if self.kind == "row" else f"{self.kind} {self.name}"
        return f"{place}: {name}: {self.message or self.status}"
