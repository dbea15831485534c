"""What changed SQL would break, judged before it runs.

Start at `query`. `change` has the question and the answer. `scripts` reads the texts, and `edits`
applies each statement to `tables`. `rehearsal` then finds the `consumers` of what differs, and
`effects` compares the `evaluation` of each before and after.
"""
