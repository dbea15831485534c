# For javaagent-lineage-flink with its HTTP reporter. This recipe is untried.
# Add to Flink's configuration, with the agent's jars in Flink's lib folder. The agent belongs in the
# JVM that builds the job graph: the client for `flink run`, otherwise the JobManager.
# Flink's older flink-conf.yaml takes each value on one line only.
env.java.opts.client: "-javaagent:LINEAGE_CORE_JAR -Dlineage.reporter.http.url=STREAMPROC_URL/api/v1/lineage -Dlineage.reporter.http.token=INTAKE_TOKEN -Dlineage.reporter.http.retries=3"
env.java.opts.jobmanager: "-javaagent:LINEAGE_CORE_JAR -Dlineage.reporter.http.url=STREAMPROC_URL/api/v1/lineage -Dlineage.reporter.http.token=INTAKE_TOKEN -Dlineage.reporter.http.retries=3"
