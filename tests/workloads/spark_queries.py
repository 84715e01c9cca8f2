"""Prints the rows of query-0.sql to query-2.sql as JSON, and writes those of query-3.sql to a folder."""

import json
from pathlib import Path

from pyspark.sql import SparkSession

builder = SparkSession.builder.master("spark://localhost:7077").config("spark.ui.enabled", "false")
builder = builder.config("spark.cores.max", "2").config("spark.scheduler.minRegisteredResourcesRatio", "1")
spark = builder.config("spark.sql.shuffle.partitions", "2").getOrCreate()
spark.read.parquet("profiles").createTempView("profiles")
results = [spark.sql(Path(f"query-{number}.sql").read_text()) for number in range(4)]
results.pop().write.parquet("stacks")
print(json.dumps([[row.asDict() for row in result.collect()] for result in results]))
spark.stop()
