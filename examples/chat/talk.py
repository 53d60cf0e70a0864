"""Hold the conversation on a terminal: python talk.py [MODEL]"""

import asyncio
import sys
from pathlib import Path

import statebound


async def talk(machine: statebound.Machine, first_message: str) -> statebound.Run:
    opening = {"customer": "C-1", "message": first_message}
    async with statebound.Runtime() as runtime:
        run = await runtime.run(machine, opening)
        while run.waits:
            show(run.waits[0]["args"]["message"])
            await runtime.signal(run.id, input("you: "), wait=run.waits[0]["id"])
            run = await runtime.run(machine, opening, job=run.job)
    return run


def show(message: str) -> None:
    """A model's text may hold escape codes, which a terminal would obey."""
    print("agent:", "".join(letter for letter in message if letter.isprintable() or letter == "\n"))


if __name__ == "__main__":
    models = {"agent": sys.argv[1]} if sys.argv[1:] else {}
    try:
        run = asyncio.run(talk(statebound.load(Path(__file__).with_name("chat.yaml"), models=models), input("you: ")))
    except (EOFError, KeyboardInterrupt):
        sys.exit("\nYou left the conversation.")
    except statebound.StateboundError as error:
        sys.exit(str(error))
    if run.outcome != "done":
        sys.exit(f"The conversation ended in {run.outcome}: {run.reason}")
    show(run.result)
