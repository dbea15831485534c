"""Joins a runtime to the web app: `single` for `streamproc serve`, `worker` for a fleet."""
