"""The parcels of a small shop."""

from statebound import ToolContext

PARCELS = {
    "C-1": [
        {"items": "4 mugs", "status": "delivered on Monday"},
        {"items": "1 coffee grinder", "status": "with the carrier, due on Friday"},
    ],
    "C-2": [{"items": "1 teapot", "status": "being packed"}],
}


def my_parcels(context: ToolContext) -> list[dict[str, str]]:
    """List this customer's parcels, and where each is."""
    # The customer comes from the run's input, so no message can talk the model into showing another's parcels.
    return PARCELS.get(context.input["customer"], [])
