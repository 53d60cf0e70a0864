name: child
input: {type: integer}
tools:
  tip: {call: "tools:pay", undo: "tools:reverse", effect: write}
start: double
states:
  double: {kind: transform, value: input * 2}
  tip: {kind: tool, tool: tip, writes: true, args: {cents: output.double}}
transitions:
  - {from: double, event: ok, to: tip}
  - {from: tip, event: tool_ok, to: done}
  - {from: "*", event: fault, to: abort}
