# Scripted replies of the writer, each librarian and the critic, for inputs/work-abroad.json.
# The first answer claims more than the handbook says, so it is sent back once.
plan:
  - finish: [working abroad, travel costs, laptop insurance]
read:
  - finish: 0
write:
  - finish: Yes [H-1]. We pay for the flight [H-2], and your laptop is insured [H-3].
  - finish: Yes, if your manager agrees [H-1]. You pay for the flight [H-2]. Your laptop is insured [H-3].
criticise:
  - {verdict: false, evidence: "H-2 pays only for travel to customers and offices, and H-1 needs a manager to agree."}
  - {verdict: true, evidence: Each claim is in the passage that it cites.}
