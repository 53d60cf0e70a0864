# A scripted judge that passes whatever it is shown.
- {verdict: true, evidence: The reply says what was refunded and names its article., repeat: true}
