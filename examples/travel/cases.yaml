# Scripted replies and tool results: statebound test travel.yaml --cases cases.yaml
- name: all three parts are booked
  input: &trip {city: Lisbon, wishes: As cheap as it can be.}
  children:
    - &flight
      replies: [{finish: 0}]
      tools: {search: [{result: [{offer: F-1, cents: 21000}]}]}
    - &hotel
      replies: [{finish: 0}]
      tools: {search: [{result: [{offer: H-1, cents: 36000}]}]}
    - replies: [{finish: 0}]
      tools: {search: [{result: [{offer: C-1, cents: 9000}]}]}
  expect:
    outcome: done
    writes: [{tool: book, args: {offer: F-1}}, {tool: book, args: {offer: H-1}}, {tool: book, args: {offer: C-1}}]

- name: with no car to be had, the flight and the hotel are cancelled
  input: *trip
  children:
    - *flight
    - *hotel
    - replies: [{finish: 0}]
      tools: {search: [{result: []}]}
  expect:
    path: [book, gather, unwind, abort]
    reason: partial_failure
    writes: [{tool: book, args: {offer: F-1}, undone: true}, {tool: book, args: {offer: H-1}, undone: true}]
