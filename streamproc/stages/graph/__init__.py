"""The graph stage: it resolves names, merges claims into edges, and keeps facts about datasets.

Start at `stage`. A claim goes through `resolver` into `claim_index`, and `edges` turns the claims
on a target into edges and `history`. `dataset_facts` says how everything else is stored.

A rebuild clears the tables that reading the input again brings back. It keeps the edges and their
history, so that it can emit only the difference from what consumers already have.
"""
