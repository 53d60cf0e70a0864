# Scripted replies and tool results: statebound test airline.yaml --cases cases.yaml
- name: a booking is cancelled once the customer agrees, and only once
  input: {case: A-1, message: Please cancel R1.}
  replies:
    - {tool: reply_to_customer, args: {message: "R1 is your flight on Monday. Shall I cancel it?"}}
    - {tool: cancel_reservation, args: {reservation_id: R1}}
    - {tool: cancel_reservation, args: {reservation_id: R1}}
    - finish: closed
  answers:
    - signal: Yes, please.
  expect: {outcome: done, writes: [{tool: cancel_reservation, args: {reservation_id: R1}}]}

- name: certificates stop at $500 in all
  input: {case: A-2, message: Both my flights were late.}
  replies:
    - {tool: send_certificate, args: {user_id: U1, amount: 300}}
    - {tool: send_certificate, args: {user_id: U1, amount: 250}}
  expect: {outcome: escalate, reason: max_total, writes: [{tool: send_certificate, args: {amount: 300}}]}
