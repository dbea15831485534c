"""What changed SQL would break, judged before it runs.

Start at `query`. `change` has the question and the answer.
"""
