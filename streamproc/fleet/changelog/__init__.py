"""A lane's state in Kafka. The changelog is the record, and RocksDB a local copy that trails it.

`commit` has the fence and the order of a commit; start there. `restore` has the checkpoint, and
copies a changelog into RocksDB for an owner or a standby.
"""
