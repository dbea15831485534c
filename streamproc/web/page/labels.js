// How datasets, stores and engines look. Each has a word as well as a colour.

import { h } from "./dom.js";
import { link } from "./route.js";

const STORES = new Map(
  Object.entries({
    hive: ["Hive", "amber"],
    kafka: ["Kafka", "violet"],
    venice: ["Venice", "pink"],
    s3: ["S3", "green"],
    gs: ["GCS", "green"],
    hdfs: ["HDFS", "green"],
    abfss: ["ADLS", "green"],
    wasbs: ["Blob", "green"],
    dbfs: ["DBFS", "green"],
    file: ["File", "green"],
    postgres: ["PG", "blue"],
    mysql: ["MySQL", "blue"],
    mssql: ["MSSQL", "blue"],
    oracle: ["Oracle", "blue"],
    bigquery: ["BQ", "teal"],
    snowflake: ["Snow", "teal"],
    redshift: ["RS", "teal"],
    trino: ["Trino", "teal"],
  }),
);
const ENGINES = new Map(
  Object.entries({
    spark: "orange",
    hive: "amber",
    impala: "blue",
    flink: "pink",
    airflow: "teal",
    dbt: "green",
    venice: "violet",
  }),
);
const MARKS = {
  dropped: "It was dropped. Its edges are kept, so that paths through it survive.",
  pattern: "A rule for the tables that a job writes, and not a table.",
  inferred: "A pattern's rule allows this table. No event says so.",
};
const CHANGES = {
  add: ["teal", "+ added"],
  remove: ["pink", "− removed"],
  update: ["blue", "columns changed"],
};

export function storeBadge({ namespace }) {
  const scheme = namespace.split(":")[0];
  const [word, hue] = STORES.get(scheme) ?? [scheme.slice(0, 6), "grey"];
  return h("span.store", { class: hue, "aria-hidden": "true" }, word);
}

export function engineBadge(engine) {
  return h("span.tag", { class: ENGINES.get(engine) ?? "grey" }, engine || "job");
}

export function changeTag(op) {
  const [hue, text] = CHANGES[op];
  return h("span.tag", { class: hue }, text);
}

export function ownedBy(owners = []) {
  return owners.length > 0 && h("span", {}, `owned by ${owners.join(", ")}`);
}

export function marksOf(dataset) {
  return Object.keys(MARKS).filter((mark) => dataset[mark]);
}

export function markTags(dataset) {
  return marksOf(dataset).map((mark) => h("span.tag.mark", { title: MARKS[mark] }, mark));
}

export function datasetLabel(dataset, badge = storeBadge(dataset)) {
  const below = h("span.below", {}, markTags(dataset), h("bdi", {}, dataset.namespace));
  const title = `${dataset.namespace} ${dataset.name}`;
  return [badge, h("span.names", { title }, h("span.name", {}, h("bdi", {}, dataset.name)), below)];
}

export function jobLabel(job) {
  return datasetLabel(job, h("span.store.grey", {}, "Job"));
}

export function jobHref({ namespace, name }) {
  return link("jobs", { ns: namespace, name });
}

export function jobLink(job) {
  return h("a.job", { href: jobHref(job), title: `${job.namespace} ${job.name}` }, job.name);
}

export function lineageLink({ namespace, name }, column = null, { since, at } = {}) {
  return link("lineage", { ns: namespace, name, column, since, at });
}
