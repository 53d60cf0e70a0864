"""The machine's tools. A model sees each function's signature and docstring."""

from statebound import ToolError

STOCK = {"beans": 40, "filters": 2, "mugs": 17}
ORDERS: dict[str, int] = {}


def list_stock() -> dict[str, int]:
    """How many of each product are left."""
    return STOCK


def reorder(product: str, quantity: int) -> str:
    """Order more of a product from the supplier.

    Args:
        product: Its name in the stock list.
        quantity: How many to order.
    """
    if product not in STOCK:
        # A ToolError says that nothing happened. The model reads it and goes on.
        raise ToolError(f"there is no product {product!r}")
    ORDERS[product] = quantity
    return f"{quantity} ordered"


def cancel_order(product: str, quantity: int) -> None:
    """The undo of `reorder`. It gets the same arguments, and may be called for an order that never arrived."""
    ORDERS.pop(product, None)
