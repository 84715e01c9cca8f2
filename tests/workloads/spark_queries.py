"""For each form of stack, prints the rows of query-0.sql to query-2.sql as JSON, and saves those of query-3.sql."""

import json
from pathlib import Path

from pyspark.sql import SparkSession

builder = SparkSession.builder.master("spark://localhost:7077").config("spark.ui.enabled", "false")
builder = builder.config("spark.cores.max", "2").config("spark.scheduler.minRegisteredResourcesRatio", "1")
spark = builder.config("spark.sql.shuffle.partitions", "2").getOrCreate()
answers = {}
for folder in "profiles", "texts":
    spark.read.parquet(folder).createOrReplaceTempView("profiles")
    results = [spark.sql(Path(f"query-{number}.sql").read_text()) for number in range(4)]
    results.pop().write.parquet(f"{folder}-stacks")
    answers[folder] = [[row.asDict() for row in result.collect()] for result in results]
print(json.dumps(answers))
spark.stop()
