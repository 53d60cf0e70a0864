# Scripted replies of a model that would search for ever. The machine stops it.
plan:
  - finish: Find the right help article, then answer.
act:
  - {tool: search_kb, args: {query: refund}, repeat: true}
