act:
  - {fail: retry, retry_after: 0}
  - {text: Plain text.}
  - {calls: [{tool: pay, args: {cents: 1}}, {tool: pay, args: {cents: 1}}, {tool: read}]}
  - {tool: pay, args: {cents: 13}}
  - {tool: ask}
  - {finish: Settled.}
judge:
  - {verdict: true}
