// The JSON views, and the token that they may need.

import { parseExactly } from "./integers.js";
import { chosenScope } from "./route.js";

const TOKEN = "streamproc-token";

export class ApiError extends Error {
  /** `status` is 0 where no answer came. */
  constructor(status, body) {
    super(body.error);
    this.status = status;
    this.body = body;
  }
}

/** `get("edges", {limit: 10})`, in the link's scope. */
export function get(path, parameters = {}, signal = undefined) {
  return answerOf(urlOf(path, parameters), { signal });
}

export function getUnscoped(path) {
  return answerOf(`api/v1/${path}`, {});
}

export function post(path, body) {
  return answerOf(urlOf(path), { method: "POST", body: JSON.stringify(body) });
}

/** An export, as a blob. A plain link would not send the token. */
export function download(path, parameters) {
  return answerOf(urlOf(path, parameters), {}, (response) => response.blob());
}

/** A value may be a list. One that is null or empty is left out. */
export function urlOf(path, parameters = {}) {
  const all = Object.entries({ ...parameters, scope: chosenScope() });
  const given = all.filter(([, value]) => value != null && value !== "");
  const pairs = given.flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return `api/v1/${path}?${new URLSearchParams(pairs)}`;
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

async function answerOf(url, options, read = readJson) {
  for (;;) {
    const token = sessionStorage.getItem(TOKEN);
    const [status, body] = await request(url, token, options, read);
    if (status === 200) return body;
    if (status !== 401) throw new ApiError(status, body);
    if (token === sessionStorage.getItem(TOKEN) && !(await askForToken(token !== null))) {
      throw new ApiError(401, { error: "This server needs a token" });
    }
  }
}

async function readJson(response) {
  return parseExactly(await response.text());
}

async function request(url, token, options, read) {
  // Authorization is left to a proxy's basic auth.
  const headers = token ? { "Streamproc-Token": token } : {};
  let status = 0;
  try {
    const response = await fetch(url, { headers, ...options });
    status = response.status;
    return [status, await (response.ok ? read(response) : readJson(response))];
  } catch (error) {
    if (options.signal?.aborted) throw error;
    const fault = error instanceof SyntaxError ? "not in JSON" : "broke off";
    const cause = status ? `answered ${status}, and ${fault}` : "does not answer";
    throw new ApiError(status, { error: `streamproc at ${location.host} ${cause}` });
  }
}

let asking = null;

/** Requests that fail together share one dialog. */
function askForToken(wasRefused) {
  asking ??= new Promise((resolve) => {
    const dialog = document.getElementById("token");
    const input = dialog.querySelector("input");
    document.getElementById("token-hint").textContent = wasRefused
      ? "That token was refused. Give web.read_token or web.admin_token."
      : "Give web.read_token or web.admin_token. It is kept in this tab only.";
    dialog.onclose = () => {
      const given = dialog.returnValue === "given";
      if (given) sessionStorage.setItem(TOKEN, input.value.trim());
      input.value = "";
      asking = null;
      resolve(given);
    };
    dialog.returnValue = "";
    dialog.showModal();
  });
  return asking;
}
