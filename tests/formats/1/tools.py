from statebound import ToolContext


def pay(cents: int, context: ToolContext) -> str:
    if cents == 13 and context.job == "in doubt":
        raise ConnectionError("the line dropped")
    return "paid"


def reverse(cents: int) -> None:
    pass


def read(length: int = 5000) -> str:
    return "x" * length


def check(input, output) -> bool:
    return True
