"""Gives each argument to Spark as a statement."""

import sys

from pyspark.sql import SparkSession

with SparkSession.builder.appName("reports").enableHiveSupport().getOrCreate() as spark:
    for statement in sys.argv[1:]:
        spark.sql(statement)
