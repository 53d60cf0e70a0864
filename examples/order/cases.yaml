# Scripted tool results and signals: statebound test order.yaml --cases cases.yaml
- name: a shipped order keeps both writes
  input: &mugs {sku: mug, quantity: 2, card: visa-1, cents: 2400}
  answers:
    - signal: {tracking: ZX-481}
  expect:
    path: [reserve, grace, charge, shipment, done]
    result: ZX-481
    writes: [{tool: reserve, args: {quantity: 2}}, {tool: charge, args: {cents: 2400}}]

- name: a declined card releases the stock
  input: *mugs
  tools:
    charge: [{error: the card was declined, reason: declined}]
  expect: {outcome: abort, reason: declined, writes: [{tool: reserve, undone: true}]}

- name: with no word from the carrier, everything is undone
  input: *mugs
  answers: [expire]
  expect:
    outcome: abort
    reason: guardrail:state_timeout
    writes: [{tool: reserve, undone: true}, {tool: charge, undone: true}]

- name: a refund that fails goes to a person
  input: *mugs
  answers:
    - signal: {tracking: null}
  undos:
    charge: [{timeout: true}]
  expect: {outcome: escalate, reason: undo_failed, writes: [{tool: reserve, undone: true}, {tool: charge}]}
