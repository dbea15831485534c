"""What a change would do, worked out before it is made. Nothing here alters a deployment's state.

`drop` says what depends on a table or a column, with `impact` doing the reasoning and `findings`
defining the result. `dry_run` says what some events would claim, and `rules_preview` what new
naming rules would do to the graph.
"""
