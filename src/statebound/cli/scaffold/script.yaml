# The replies of a scripted model, in order, for each state. They let the machine run with no key.
work:
  - {tool: list_stock}
  - {tool: reorder, args: {product: filters, quantity: 20}}
  - finish: Only 2 filters were left, so I ordered 20 more.
