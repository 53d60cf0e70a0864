# A scripted agent that takes the first offer, whatever it is.
- finish: 0
