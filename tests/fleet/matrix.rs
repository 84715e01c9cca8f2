//! The same queries on a Spark cluster, in a network namespace that has only its loopback.

use crate::queries::{FOLDERS, check, fleet};
use crate::support::alone;

const CLUSTER: &str = r#"set -e
ip link set lo up
bin=$(dirname "$(readlink -f "$(command -v spark-class)")")
export PATH=$bin:$PATH SPARK_LOCAL_IP=127.0.0.1 SPARK_LOCAL_HOSTNAME=localhost SPARK_LOCAL_DIRS=$PWD
export SPARK_HOME=$(find_spark_home.py) JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1
spark-class org.apache.spark.deploy.master.Master --host localhost >master.log 2>&1 &
for name in first second; do
    spark-class org.apache.spark.deploy.worker.Worker --cores 1 --memory 1g --work-dir "$PWD/$name" \
        spark://localhost:7077 >"$name.log" 2>&1 &
done
python spark_queries.py
"#;

#[test]
#[ignore = "needs root, Java and Spark"]
fn the_queries_of_the_manual_agree_with_pfold_on_spark() {
    let scratch = fleet();
    scratch.write("cluster", CLUSTER);
    let answers = scratch.json(&alone("unshare --net bash cluster"));
    // Each worker has a folder for the executor that it ran.
    scratch.ok("ls -d first/app-*/* second/app-*/*");
    for folder in FOLDERS {
        check(&scratch, folder, answers[folder].as_array().unwrap());
    }
}
