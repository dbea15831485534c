// The commands that the page prints, each with what it needs to work as pasted.

import { hasToken } from "./api.js";
import { command, h, shellQuoted } from "./dom.js";
import { chosenScope } from "./route.js";

// The operator's paths are not the server's to know. `:?` stops the shell where one is not set.
export const RUNTIMES = {
  embedded: {
    start: (verb) => `streamproc ${verb} --state "\${STREAMPROC_STATE:?}"`,
    setUp:
      "Set STREAMPROC_STATE to the folder of streamproc serve, and STREAMPROC_CONFIG to its " +
      "configuration if it has one.",
    stop: "stop the server",
  },
  fleet: {
    // With that variable, it would work on one worker's folder and not on the fleet.
    start: (verb) =>
      `env -u STREAMPROC_STATE streamproc ${verb} --config "\${STREAMPROC_CONFIG:?}"`,
    setUp: "Set STREAMPROC_CONFIG to the fleet's configuration.",
    stop: "stop every worker",
  },
};

const OPENED = new Date().toISOString();

/** A command that asks this server, in the chosen scope. An option without a value is left out. */
export function serverCommand(verb, options, ...names) {
  return [
    commandWithUrl(verb, { scope: chosenScope(), ...options }, names.filter(Boolean)),
    hasToken() && hint("Set STREAMPROC_TOKEN to your token first."),
  ];
}

/** A command that changes something on this server, for which the page's token may not do. */
export function adminCommand(verb, options, name) {
  return [
    commandWithUrl(verb, options, [name]),
    hint("If the server has a read or admin token, set STREAMPROC_TOKEN to web.admin_token first."),
  ];
}

/** Sends a whole event. Its time is fixed, so that a refresh leaves the text as it is. */
export function exampleEventCommand() {
  const event = {
    eventType: "COMPLETE",
    eventTime: OPENED,
    producer: "curl",
    run: { runId: "0190a0a0-0000-7000-8000-000000000001" },
    job: { namespace: "example", name: "sum_orders" },
    inputs: [{ namespace: "example", name: "orders" }],
    outputs: [{ namespace: "example", name: "revenue" }],
  };
  const intake = shellQuoted(new URL("api/v1/lineage", location).href);
  const token = `-H "Authorization: Bearer \${STREAMPROC_TOKEN:-}"`;
  return [
    command(`curl ${token} --data-binary ${shellQuoted(JSON.stringify(event))} ${intake}`),
    hint("If intake needs a token, set STREAMPROC_TOKEN to it first."),
  ];
}

/** With that variable, the demo would write to the folder of this server. */
export function demoCommand() {
  const port = location.port === "6067" ? 6068 : 6067;
  return command(`env -u STREAMPROC_STATE streamproc demo --serve --port ${port}`);
}

/** A fleet takes the letters while it runs, but `serve` holds the folder that they are in. */
export function replaySteps(cause, { runtime, forwards_records }) {
  const { start, setUp } = RUNTIMES[runtime];
  const hasDump = runtime === "embedded" && forwards_records;
  const options = `--cause ${shellQuoted(cause)}${hasDump ? ` --records-out "\${RECORDS_OUT:?}"` : ""}`;
  const replay = command(`${start("dead-letters replay")} ${options} --yes`);
  const dump = hasDump && " Set RECORDS_OUT to its --records-out file, which the replay adds to.";
  const steps =
    runtime === "embedded"
      ? [
          [setUp, dump],
          "Stop the server, which holds that folder.",
          replay,
          "Start the server again.",
        ]
      : [setUp, replay];
  return [
    hint("Once the cause is mended, to process those that can be replayed:"),
    h(
      "ol",
      {},
      steps.map((step) => h("li", {}, step)),
    ),
  ];
}

function commandWithUrl(verb, options, names) {
  const all = { ...options, url: new URL(".", location).href };
  const given = Object.entries(all).filter(([, value]) => value);
  const flags = given.flatMap(([option, value]) => [`--${option}`, value]);
  const looksLikeOption = names.some((name) => name.startsWith("-"));
  const words = looksLikeOption ? [...flags, "--", ...names] : [...names, ...flags];
  return command(`streamproc ${verb} ${words.map(shellQuoted).join(" ")}`);
}

function hint(text) {
  return h("p.muted", {}, text);
}
