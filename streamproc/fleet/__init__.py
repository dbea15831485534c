"""The fleet runtime: workers that share lanes through Kafka, with one transaction for each batch.

Start with `topology`, which lists the lanes, and then `changelog.commit`, which explains why each
record takes effect once. docs/fleet.md describes the protocol for operators.

- `changelog`: fencing a lane's previous owner, restoring its state, and committing.
- `lane`: running one lane: fetch, process, commit, and start again after a failure.
- `group`: which worker runs which lane.
- `venice`: reading a Venice store from version to version.
- `faust_app`: the adapter to Faust, and the only package that imports it.
"""
