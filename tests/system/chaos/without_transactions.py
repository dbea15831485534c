"""`streamproc` with its transactions taken away, to show that the checker notices.

A batch's output is written first and its state second, as at-least-once processors do. A kill at a
random moment would seldom fall between the two, so SIGUSR1 asks for a kill -9 just there.
"""

import os
import signal
import threading

from aiokafka import AIOKafkaProducer

from streamproc.cli import main
from streamproc.kafka.writer import Writer

_stock_init = AIOKafkaProducer.__init__
_doomed = threading.Event()


def _init_without_id(self, **options):
    _stock_init(self, **{**options, "transactional_id": None})


async def _nothing(*_):
    pass


async def _commit_in_two_steps(self, messages):
    state = {at: messages[at] for at in messages if at[0].endswith("-changelog")}
    output = {at: messages[at] for at in messages if at not in state}
    await self.write(output)
    if _doomed.is_set() and any(topic.endswith("-records") for topic, _ in output):
        os.kill(os.getpid(), signal.SIGKILL)
    return await self.write(state)


if __name__ == "__main__":
    AIOKafkaProducer.__init__ = _init_without_id
    Writer.commit = _commit_in_two_steps
    Writer.commit_offsets = _nothing
    signal.signal(signal.SIGUSR1, lambda *_: _doomed.set())
    main(prog_name="streamproc")
