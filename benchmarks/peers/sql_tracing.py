"""Times one parser on a workload, and prints its CPU-seconds and the links that it found."""

import json
import sys
import time
from pathlib import Path


def measure(tracer):
    """`tracer` takes the schemas, and gives a function from a statement to its links.

    The time leaves out starting, and the statements that warm the parser up.
    """
    workload = json.loads(Path(sys.argv[1]).read_text())
    links = tracer(workload["schemas"])
    for sql in workload["warm_up"]:
        links(sql)
    began, began_cpu = time.monotonic(), time.process_time()
    found = [links(sql) for sql in workload["statements"]]
    cpu_seconds, seconds = time.process_time() - began_cpu, time.monotonic() - began
    found = [sorted({link.lower() for link in each}) for each in found]
    print(json.dumps({"cpu_seconds": cpu_seconds, "seconds": seconds, "links": found}))
