# Fill an order across a warehouse and a bank. Whatever goes wrong, what was done so far is undone, newest first.
name: order

input:
  type: object
  required: [sku, quantity, card, cents]
  properties:
    sku: {type: string}
    quantity: {type: integer, minimum: 1}
    card: {type: string}
    cents: {type: integer, minimum: 1}

tools:
  # Both systems drop a repeated key, so a call that a crash cut short is simply sent again.
  reserve: {call: "tools:reserve", undo: "tools:release", effect: write, idempotent: true}
  charge: {call: "tools:charge", undo: "tools:refund", effect: write, idempotent: true, max_total: {cents: 100000}}

result: output.shipment.tracking

start: reserve

states:
  reserve: {kind: tool, tool: reserve, writes: true, args: {sku: input.sku, quantity: input.quantity}}
  grace: {kind: delay, for: 1s}  # Stock is held for a while before any money moves. A real shop might say 30m.
  charge: {kind: tool, tool: charge, writes: true, args: {card: input.card, cents: input.cents}}
  shipment:
    kind: callback
    timeout: 3d
    output:
      type: object
      required: [tracking]
      properties:
        tracking: {type: [string, "null"]}  # Null if the carrier could not take the parcel.
  unwind: {kind: undo, writes: true}

transitions:
  - {from: reserve, event: tool_ok, to: grace}
  - {from: grace, event: ok, to: charge}
  - {from: charge, event: tool_ok, to: shipment}
  - {from: shipment, event: ok, guard: output.shipment.tracking != null, to: done}
  - {from: shipment, event: ok, to: unwind}
  - {from: unwind, event: ok, guard: output.shipment != null, to: abort, reason: not_shipped}
  - {from: unwind, event: ok, to: abort}  # The reason is then that of the fault.
  - {from: unwind, event: fault, to: escalate}
  - {from: "*", event: fault, to: unwind}
