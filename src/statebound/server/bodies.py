"""What requests hold. Sizes, and the fit of an input to its schema, are for `Runtime` to judge."""

from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt

from statebound import limits
from statebound.values import Json

Usd = Annotated[str, Field(max_length=limits.NAME_CHARACTERS)] | StrictInt | StrictFloat


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Start(_Body):
    machine: str = Field(description="The name of a machine that this server was started with.")
    input: Json = None
    job: str | None = Field(None, description="The same job with the same input gives the same run.")
    budget: Usd | None = Field(None, description="Dollars. It can only lower the machine's cap.")
    deadline: AwareDatetime | None = None


class Remark(_Body):
    comment: str | None = None


class Answer(Remark):
    wait: str = Field(min_length=1, description="The wait's id, so that a repeated delivery cannot answer the next.")


class Signal(_Body):
    wait: str | None = Field(min_length=1, description="The wait's id, or null for the open one or else the next.")
    data: Json = None


class Retry(_Body):
    budget: Usd | None = None


class Repair(Remark):
    write: str = Field(description="The id of a write on the package's repair list.")
    landed: StrictBool


class CreditsChange(_Body):
    add: Usd | None = None
    cap: Usd | None = Field(None, description="The most that one run may hold.")


class HaltChange(Remark):
    lift: StrictBool = False
