# Scripted replies for inputs/lost-parcel.json. The refund is above $50, so the run waits for a person.
plan:
  - {tool: search_kb, args: {query: parcel lost after dispatch}}
  - finish: Check when the order was sent. If that is over ten days ago, refund it in full under KB-2.
act:
  - {tool: get_order, args: {order_id: A-1002}}
  - {tool: refund, args: {order_id: A-1002, cents: 12900}}
  - finish: Your grinder seems to be lost, so we have refunded the whole $129.00 [KB-2].
