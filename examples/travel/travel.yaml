# Book a flight, a hotel and a car at the same time. If any one fails, the others are cancelled.
name: travel

input:
  type: object
  required: [city, wishes]
  properties:
    city: {type: string}
    wishes: {type: string, maxLength: 1000}

budget: {usd: 0.05}  # For the whole tree: the children spend their parent's money.

result: output.gather.map(child, child.result)

start: book

states:
  book:
    kind: fan_out
    writes: true
    children:
      - {machine: booking.yaml, input: '{"kind": "flight", "city": input.city, "wishes": input.wishes}'}
      - {machine: booking.yaml, input: '{"kind": "hotel", "city": input.city, "wishes": input.wishes}'}
      - {machine: booking.yaml, input: '{"kind": "car", "city": input.city, "wishes": input.wishes}'}
  gather: {kind: fan_in, of: book, timeout: 10m}
  unwind: {kind: undo, writes: true}

transitions:
  - {from: book, event: ok, to: gather}
  - {from: gather, event: ok, to: done}
  - {from: unwind, event: ok, to: abort}
  - {from: unwind, event: fault, to: escalate}
  - {from: "*", event: fault, to: unwind}
