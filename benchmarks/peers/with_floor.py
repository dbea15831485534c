"""The floor: aiokafka fetching and producing in batches, with no state and no transaction."""

import asyncio
import gc
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer


async def main(brokers: str, name: str, source: str, target: str) -> None:
    consumer = AIOKafkaConsumer(source, bootstrap_servers=brokers, auto_offset_reset="earliest")
    async with (
        consumer,
        AIOKafkaProducer(bootstrap_servers=brokers, max_batch_size=512 * 1024) as producer,
    ):
        gc.freeze()
        gc.set_threshold(100_000)
        while True:
            for place, records in (await consumer.getmany(timeout_ms=100)).items():
                batch = producer.create_batch()
                for each in records:
                    while (
                        batch.append(
                            timestamp=None, key=each.key, value=each.value, headers=[*each.headers]
                        )
                        is None
                    ):
                        await producer.send_batch(batch, target, partition=place.partition)
                        batch = producer.create_batch()
                await producer.send_batch(batch, target, partition=place.partition)


asyncio.run(main(*sys.argv[1:]))
