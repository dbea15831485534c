"""What a reader of a world's topics owes, said with sets of writes and no watermark."""

from collections import defaultdict


def faults_in_records(world, topics, forwarded):
    """`forwarded` lists (partition, offset, key, value) in the order of output."""
    output = {(partition, offset): (key, value) for partition, offset, key, value in forwarded}
    entries = {(e.partition, e.offset): (e.key, e.value) for t in topics for e in t.entries}
    if len(output) != len(forwarded):
        yield "replay: one message came out twice"
    for place in output.keys() - {p for p in output if entries.get(p) == output[p]}:
        yield f"garbled: {output[place]} at {place}"

    newest = defaultdict(lambda: defaultdict(lambda: -1))  # the time of the latest write given
    given = set()
    for version, topic in zip(world.versions, topics, strict=True):
        resyncing = range(version.partitions if version.resync else 0)
        if version.resync and world.on_swap == "auto" and not version.forced:
            resyncing = {entry.partition for entry in topic.entries if entry.write is None}
        for partition in resyncing:
            newest[partition] = defaultdict(lambda before=version.rewind - 1: before)
        given = {(copy, write) for copy, write in given if copy[0] not in resyncing}
        keys_given, given_here = set(), set()
        for entry in topic.entries:
            kept, write = (entry.partition, entry.offset) in output, entry.write
            copy = (entry.partition, entry.key)
            if write is None:
                if kept != (version.number == 1 or version.resync):
                    yield f"{'replay' if kept else 'lost'}: the batch record {entry}"
                continue
            positioned = entry.key not in world.unpositioned
            if not kept:
                # A write that had already lost to one that was given is not owed.
                if not positioned or write.time > newest[entry.partition][entry.key]:
                    yield f"lost: {entry}"
                continue
            # A new version may have put an older write of this key first, which must be undone.
            excused = copy in keys_given and (copy, write) not in given_here
            if positioned and (copy, write) in given and not excused:
                yield f"replay: {entry}"
            times = newest[entry.partition]
            times[entry.key] = max(times[entry.key], write.time)
            given.add((copy, write))
            given_here.add((copy, write))
            keys_given.add(copy)

    truth = true_values(world)
    last = {(partition, key): value for partition, _, key, value in forwarded}
    last_of_any = {key: value for _, _, key, value in forwarded}
    for key in sorted(truth.keys() | last_of_any.keys()):
        if key not in truth and any(version.forced for version in world.versions):
            ends = [last_of_any[key]]  # its delete may have gone to a partition that it has left
        else:
            ends = [last.get((n, key)) for n in world.destinations(key, world.versions[-1])]
        if set(ends) != {truth.get(key)}:
            yield f"stale: {key} ends at {ends}, not {truth.get(key)}"


def faults_in_order(world, topics, admitted, forwarded):
    """A record may be left out only for a later one of its key, from another partition."""
    entries = (entry for topic in topics for entry in topic.entries)
    turn = {(entry.partition, entry.offset): n for n, entry in enumerate(entries)}
    for partition, offset, key, _ in set(admitted) - set(forwarded):
        others = (turn[p, o] for p, o, k, _ in forwarded if k == key and p != partition)
        if max(others, default=-1) < turn[partition, offset]:
            yield f"lost: {key} at {partition}:{offset}, which nothing outranks"
    if world.topic_kind == "view":
        truth = true_values(world)
        for key, value in {key: value for _, _, key, value in forwarded}.items():
            if value != truth.get(key):
                yield f"stale: {key} ends at {value} in the output, not {truth.get(key)}"


def faults_in_graph(world, pairs):
    truth = {(f"raw.{value}", f"mart.{key}") for key, value in true_values(world).items()}
    yield from (f"lost: the edge {pair}" for pair in sorted(truth - pairs))
    yield from (f"stale: the edge {pair}" for pair in sorted(pairs - truth))


def true_values(world):
    """What the store serves at the end. A capture topic has no batch, so there it is the log's."""
    if world.topic_kind != "capture":
        return world.versions[-1].final_values()
    return {k: v for k, v in {w.key: w.value for w in world.writes}.items() if v}
