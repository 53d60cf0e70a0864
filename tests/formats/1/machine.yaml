name: stored
budget: {usd: 1}
models:
  scripted: {model: "script:script.yaml", price: {input: 1, output: 4}, max_input_tokens: 6000}
tools:
  pay:
    call: "tools:pay"
    undo: "tools:reverse"
    effect: write
    max_total: {cents: 100}
    approve_when: args.cents > 5
    approval_timeout: 3650d
  read: {call: "tools:read", effect: read}
  ask: {wait: 3650d, effect: read, description: Ask the customer.}
result: output.act
start: gate
states:
  gate: {kind: gate, if: input.go}
  act: {kind: agent, model: scripted, prompt: "Work on {{ input }}.", tools: [pay, read, ask], writes: true}
  judge: {kind: evaluate, checks: [size(output.act) > 0, {call: "tools:check"}], model: scripted, prompt: Judge.}
  nap: {kind: delay, for: 1ms}
  spread: {kind: fan_out, writes: true, children: [{machine: child.yaml, for_each: "[1, 2]", max: 2}]}
  gather: {kind: fan_in, of: spread, timeout: 3650d}
  hook: {kind: callback, timeout: 3650d}
  consent: {kind: approval, timeout: 3650d}
  unwind: {kind: undo, writes: true}
transitions:
  - {from: gate, event: ok, to: act}
  - {from: gate, event: reject, to: abort}
  - {from: act, event: ok, to: judge}
  - {from: judge, event: eval_pass, to: nap}
  - {from: judge, event: eval_fail, to: abort}
  - {from: nap, event: ok, to: spread}
  - {from: spread, event: ok, to: gather}
  - {from: gather, event: ok, to: hook}
  - {from: hook, event: ok, to: consent}
  - {from: consent, event: human_approve, to: done}
  - {from: unwind, event: ok, to: abort}
  - {from: unwind, event: fault, to: escalate}
  - {from: "*", event: fault, to: unwind}
