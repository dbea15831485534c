"""Hive and Spark on one metastore, from the jars that scripts/producers installs.

The settings here only fit the engines on one machine. All that concerns lineage is shipped.
"""

import os
import re
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.broker import free_port
from tests.support.deployment import PATIENCE_SECONDS
from tests.support.paths import CHECKOUT
from tests.system.real.settings import shipped

HERE = Path(__file__).parent
CACHE = CHECKOUT / ".producers"
HIVE_JARS = CACHE / "hive"
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def java8(tool):
    return Path(os.environ["JAVA8_HOME"], "bin", tool).absolute()


def jar(artifact):
    (found,) = CACHE.glob(f"*/{artifact}-[0-9]*.jar")
    return found


def hive_java(folder, main, settings):
    options = [f"-D{key}={value}" for key, value in settings.items()]
    return [java8("java"), *QUICK_START, *options, "-cp", f"{folder}:{HIVE_JARS}/*", main]


def run(arguments, folder, env=None):
    log = folder / "output.log"
    with log.open("wb") as output:
        done = subprocess.run(arguments, cwd=folder, env=env, stdout=output, stderr=output)
    printed = log.read_text()
    assert done.returncode == 0, f"{log} ends:\n{printed[-4000:]}"
    return printed


def hive_logging(brokers):
    """Hive's stock file, changed as the shipped one says."""
    with zipfile.ZipFile(jar("hive-common")) as common:
        stock = common.read("hive-log4j2.properties").decode()
    ours = shipped("hive-log4j2.properties", brokers=brokers)
    for key, names in re.findall(r"^# +(\w+) = \.\.\.(.*)", ours, re.MULTILINE):
        stock = re.sub(rf"^{key} = .*", rf"\g<0>{names}", stock, flags=re.MULTILINE)
    return f"{stock}\n{ours}"


class Warehouse:
    def __init__(self, folder):
        self.port = free_port()
        self.namespace = f"hive://127.0.0.1:{self.port}"
        self._metastore = f"thrift://127.0.0.1:{self.port}"
        self.location = f"file:{folder}/tables"

    def hive(self, folder, brokers, statements):
        """Gives the seconds that each statement took. Hive logs to hive.log in the folder."""
        (folder / "hive-site.xml").write_text(shipped("hive-site.xml"))
        (folder / "log4j2.properties").write_text(hive_logging(brokers))
        (folder / "mapred-site.xml").write_text(
            "<configuration><property><name>mapreduce.framework.name</name>"
            "<value>local</value></property></configuration>"
        )
        source = HERE / "Statements.java"
        run([java8("javac"), "-proc:none", "-cp", f"{HIVE_JARS}/*", "-d", ".", source], folder)
        settings = {
            "log4j.configurationFile": folder / "log4j2.properties",
            "java.io.tmpdir": folder,
            "hive.log.dir": folder,
            "hive.exec.scratchdir": folder / "scratch",
            "hive.metastore.uris": self._metastore,
            "hive.metastore.warehouse.dir": self.location,
            "hive.execution.engine": "mr",
            "hive.exec.submit.local.task.via.child": "false",
            "hive.auto.convert.join": "false",
            "hive.exec.counters.pull.interval": 50,
        }
        printed = run([*hive_java(folder, "Statements", settings), *statements], folder)
        return [float(n) for n in re.findall(r"^seconds (\S+)$", printed, re.MULTILINE)]

    def spark(self, folder, properties, statements):
        (folder / "spark.conf").write_text(properties)
        settings = {
            "spark.ui.enabled": "false",
            "spark.driver.extraJavaOptions": " ".join(QUICK_START),
            "spark.sql.shuffle.partitions": 1,
            "spark.sql.warehouse.dir": self.location,
            "spark.hadoop.hive.metastore.uris": self._metastore,
            "spark.hadoop.hive.exec.scratchdir": folder / "scratch",
            "spark.sql.hive.metastore.version": "4.0.1",
            "spark.sql.hive.metastore.jars": "path",
            "spark.sql.hive.metastore.jars.path": f"file://{HIVE_JARS}/*.jar",
        }
        home = CACHE / "spark" / "pyspark"
        submit = [home / "bin" / "spark-submit", "--master", "local[1]"]
        submit += ["--properties-file", "spark.conf"]
        submit += ["--jars", f"{jar('openlineage-spark_2.13')},{jar('kafka-clients')}"]
        for key, value in settings.items():
            submit += ["--conf", f"{key}={value}"]
        env = {"SPARK_HOME": home, "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
        run([*submit, HERE / "spark_job.py", *statements], folder, {**os.environ, **env})


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running_warehouse(folder):
    warehouse, log = Warehouse(folder), folder / "metastore.log"
    settings = {
        "metastore.thrift.bind.host": "127.0.0.1",
        "metastore.warehouse.dir": warehouse.location,
        "metastore.schema.verification": "false",
        "metastore.try.direct.sql": "false",
        "datanucleus.schema.autoCreateAll": "true",
        "javax.jdo.option.ConnectionURL": f"jdbc:derby:{folder}/derby;create=true",
    }
    properties = "".join(
        f"<property><name>{key}</name><value>{value}</value></property>"
        for key, value in settings.items()
    )
    (folder / "metastore-site.xml").write_text(f"<configuration>{properties}</configuration>")
    main = "org.apache.hadoop.hive.metastore.HiveMetaStore"
    arguments = [*hive_java(folder, main, {"java.io.tmpdir": folder}), "-p", str(warehouse.port)]
    with (
        log.open("wb") as output,
        subprocess.Popen(arguments, cwd=folder, stdout=output, stderr=output) as metastore,
    ):
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not listening(warehouse.port):
                assert metastore.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield warehouse
        finally:
            metastore.kill()
