"""One canonical name for each dataset, however an engine wrote it.

Start at `canonical`, which applies the fixed rules. They follow the table in `stores`: `addresses`
reads the namespace, and `paths` or `tables` the name. Formats apply them to every name. The
operator's own rules and symlinks come later, in the graph stage.

Many functions here take a list `applied`, and add a sentence to it for each rule that changes
something. That is what `streamproc resolve` prints.
"""
