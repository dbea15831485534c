"""The least catalog: a dict in this process, with one item for each target."""

from streamproc.sinks import Catalog, Drift, Item, Rendering, SinkSettings


class Shelf:
    """It takes the place of a stand-in in a `Rig`."""

    token = None

    def __init__(self):
        self.items = {}
        self.calls = []
        """The writes of each call, also of those that failed."""
        self.check = lambda write: None
        """It sees each write of a call before any is stored, and may raise."""

    def settings(self, _token):
        return {"type": "tiny", "rate": None}


class Tiny(Catalog):
    settings_type = SinkSettings
    shelf = None

    def name_of(self, dataset):
        return {"key": dataset.name}

    async def probe(self):
        pass

    async def render(self, lineage):
        sources = tuple(each for each in lineage.datasets() if each != lineage.target)
        return Rendering([Item(lineage.target.name, [each.name for each in sources], sources)])

    async def write(self, writes):
        self.shelf.calls.append(list(writes))
        for write in writes:
            self.shelf.check(write)
        for write in writes:
            if write.body is None:
                self.shelf.items.pop(write.key, None)
            else:
                self.shelf.items[write.key] = write.body

    async def compare(self, write):
        return Drift([] if self.shelf.items.get(write.key) == write.body else [write.key])

    async def owned(self):
        for key in list(self.shelf.items):
            yield key
