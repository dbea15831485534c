"""Asks a `Pipeline` the questions of health."""

import asyncio

from streamproc.model.datasets import Dataset
from streamproc.model.lanes import GRAPH_LANE, jobs_lane
from streamproc.queries.base import Answers
from streamproc.queries.datasets.health import health_of
from streamproc.queries.datasets.incidents import open_incidents
from tests.support.events import METASTORE


class PipelineDeployment:
    """The lanes named in `down` do not answer."""

    def __init__(self, pipeline, down=()):
        self.config = pipeline.config
        self._down = down
        self._lanes = {jobs_lane(n): lane for n, lane in enumerate(pipeline.jobs)}
        self._lanes[GRAPH_LANE] = pipeline.graph

    async def ask(self, query):
        answers = Answers()
        for name in filter(query.wants, self._lanes):
            if name in self._down:
                answers.unavailable[name] = "it is down"
            else:
                answers.by_lane[name] = query.answer(name, self._lanes[name].store, self.config)
        return answers

    def health(self, name, now_ms, namespace=METASTORE):
        return asyncio.run(health_of(self, Dataset(namespace, name), now_ms))

    def incidents(self, now_ms):
        return asyncio.run(open_incidents(self, now_ms))
