"""HTTP. The same routes serve `streamproc serve` and, as Faust views, every worker of a fleet.

Start at `routes`, which gathers them and runs each behind `auth`. A JSON endpoint is declared with
`queries.endpoint`, and any other route with `route`. `context` is what a handler can reach, `rpc`
carries queries between processes, and `page/` is the user interface.
"""
