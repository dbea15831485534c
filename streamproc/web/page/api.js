// The JSON views, and the token that they may need.

const TOKEN = "streamproc-token";

export class ApiError extends Error {
  /** `status` is 0 where no answer came. */
  constructor(status, body) {
    super(body.error);
    this.status = status;
    this.body = body;
  }
}

/** `get("edges", {limit: 10})`. A value may be a list. One that is null or empty is left out. */
export async function get(path, parameters = {}, signal = undefined) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  const pairs = given.flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const url = `api/v1/${path}?${new URLSearchParams(pairs)}`;
  return answerOf(url, { signal });
}

export function post(path, body) {
  return answerOf(`api/v1/${path}`, { method: "POST", body: JSON.stringify(body) });
}

async function answerOf(url, options) {
  for (;;) {
    const token = sessionStorage.getItem(TOKEN);
    const [status, body] = await request(url, token, options);
    if (status === 200) return body;
    if (status !== 401) throw new ApiError(status, body);
    if (token === sessionStorage.getItem(TOKEN) && !(await askForToken(token !== null))) {
      throw new ApiError(401, { error: "This server needs a token" });
    }
  }
}

async function request(url, token, options) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let status = 0;
  try {
    const response = await fetch(url, { headers, ...options });
    status = response.status;
    return [status, await response.json()];
  } catch (error) {
    if (options.signal?.aborted) throw error;
    const cause = status ? `answered ${status}, and not in JSON` : "does not answer";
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
