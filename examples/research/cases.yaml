# Scripted replies and tool results: statebound test research.yaml --cases cases.yaml
- name: an answer that claims too much is written again
  input: {question: "Can I work from Portugal, and who pays for the flight?"}
  replies:
    plan: [{finish: [working abroad, travel costs]}]
    read: [{finish: 0}]  # With no `children`, each librarian gets these replies and results from the start.
    write:
      - finish: Yes, and we pay [H-1].
      - finish: Yes, if your manager agrees [H-1]. The handbook does not say who pays.
    criticise:
      - {verdict: false, evidence: H-1 says nothing of flights.}
      - verdict: true
  tools:
    search: [{result: ["[H-1] You may work abroad if your manager agrees."]}]
  expect:
    path: [plan, supervise, look_up, gather, write, criticise, write, criticise, done]

- name: a question that the handbook cannot help with starts no librarian
  input: {question: "What is the capital of Peru?"}
  replies: [{finish: []}]
  expect: {outcome: abort, reason: out_of_scope}
