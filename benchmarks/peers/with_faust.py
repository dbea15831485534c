"""Faust as it is usually written: an event at a time, with a RocksDB table, at least once."""

from typing import Any

from faust_app import RAW, ROCKSDB, app, run, source, target
from filtering import admitted

output, table = app.topic(target, **RAW), app.Table("marks", options=ROCKSDB)


class Scoped:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def get(self, key: str) -> Any:
        return table.get(self.prefix + key)

    def set(self, key: str, value: Any) -> None:
        table[self.prefix + key] = value

    def delete(self, key: str) -> None:
        del table[self.prefix + key]


@app.agent(app.topic(source, **RAW))
async def forward(stream: Any) -> None:
    async for event in stream.events():
        partition, headers = event.message.partition, dict(event.headers)
        if value := admitted(Scoped(f"{partition}/{event.key.decode()}/"), event.value, headers):
            await output.send(key=event.key, value=value, partition=partition, headers=headers)


run()
