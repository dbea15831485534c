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

/** A command that asks this server, in the chosen scope. An option without a value is left out. */
export function serverCommand(verb, options, name = null) {
  const all = { scope: chosenScope(), ...options, url: new URL(".", location).href };
  const given = Object.entries(all).filter(([, value]) => value);
  const words = given.flatMap(([option, value]) => [`--${option}`, value]);
  if (name?.startsWith("-")) words.push("--", name);
  else if (name) words.unshift(name);
  return [
    command(`streamproc ${verb} ${words.map(shellQuoted).join(" ")}`),
    hasToken() && h("p.muted", {}, "It takes your token from STREAMPROC_TOKEN."),
  ];
}
