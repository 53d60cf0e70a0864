# Scripted replies for inputs/cracked-mug.json. The first draft names no article, so it is sent back once.
plan:
  - {tool: search_kb, args: {query: mug arrived cracked}}
  - finish: Look up the order, refund one mug under KB-1, and tell the customer.
act:
  - {tool: get_order, args: {order_id: A-1001}}
  - {tool: refund, args: {order_id: A-1001, cents: 1200}}
  - finish: Sorry about the mug. We have refunded $12.00.
  - finish: Sorry about the mug. We have refunded $12.00, and you need not send it back [KB-1].
revise:
  - finish: Name the article on damaged items, as [KB-1].
