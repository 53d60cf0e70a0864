# A change to a child or a schema can break a machine whose own file is untouched, so each hook names its root in `args`.
- id: statebound-check
  name: statebound check
  description: Prove a machine and its children.
  entry: statebound check
  language: python
  files: \.(ya?ml|json)$
  pass_filenames: false

- id: statebound-test
  name: statebound test
  description: Test a machine from its table, with no model and no key.
  entry: statebound test
  language: python
  files: \.(ya?ml|json)$
  pass_filenames: false
