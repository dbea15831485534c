"""The HTTP routes. One set of handlers serves `streamproc serve` and, as Faust views, a worker."""
