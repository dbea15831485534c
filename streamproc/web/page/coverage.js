// Draws what the server says of an answer: that it is whole, cut or unavailable. Lists, counts and
// statuses go through here, so that "not loaded" is never shown as "none" or as "ok".

import { ApiError } from "./api.js";
import { counted, h, notice, number, utc } from "./dom.js";
import { linkWith } from "./route.js";

const NAMED_PARTS = 6;
const PATIENCE_SECONDS = 15;

/** The response, or `{failure}` with the reason, so that one answer cannot take down a view. */
export async function answerOrFailure(question) {
  const failure = `no answer came in ${PATIENCE_SECONDS} s`;
  const overdue = new Promise((done) => setTimeout(done, PATIENCE_SECONDS * 1000, { failure }));
  try {
    return await Promise.race([question, overdue]);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return { failure: error.message };
  }
}

/** `draw` is called only if there is a response, and comes after what that leaves out. */
export function drawAnswer(subject, answer, draw = () => null) {
  if (answer.failure) return notice("bad", `${subject} could not be loaded: ${answer.failure}.`);
  const { unsettled, lost_until, unavailable, complete, next, total } = answer;
  const gaps = [
    unsettled && notice("warn", `The graph is ${unsettled}, so edges may be out of date.`),
    lost_until &&
      notice("warn", `History up to ${utc(lost_until)} is not kept, so edges may be missing.`),
    ...missingParts(unavailable),
  ].filter(Boolean);
  // A list that has a next page or a total says for itself that it is cut.
  const isUnexplained = complete === false && !(gaps.length || next || total);
  const doubt = isUnexplained && notice("warn", `${subject} may be incomplete.`);
  return [gaps, doubt, outsideScope(answer.scope), draw(answer)];
}

/** What a response's `scope` left out of it, if anything. */
export function outsideScope(scope) {
  if (!(scope?.datasets_left_out || scope?.jobs_left_out)) return null;
  const counts = Object.entries({ dataset: scope.datasets_left_out, job: scope.jobs_left_out })
    .filter(([, count]) => count)
    .map(([noun, count]) => counted(count, noun));
  const text = `Scope ${scope.name} left out ${scope.more ? "at least " : ""}${counts.join(" and ")}.`;
  const examples = scope.examples.map(({ namespace, name }) => `${namespace} ${name}`);
  const all = h("a", { href: linkWith({ scope: "all" }) }, "Show all");
  return h("p.notice.blue.outside", { title: examples.join("\n") }, text, " ", all);
}

/** What the responses behind one picture leave out together, for `drawAnswer`. */
export function together(answers) {
  const first = (name) => answers.find((answer) => answer[name])?.[name];
  const scopes = answers.flatMap((answer) => answer.scope ?? []);
  const scope = scopes.length ? joinedScopes(scopes) : null;
  return { unsettled: first("unsettled"), lost_until: first("lost_until"), scope };
}

/** Two responses may have left out the same thing, so their counts cannot be added. */
function joinedScopes(scopes) {
  const named = scopes.flatMap((scope) => scope.examples);
  const examples = [...new Map(named.map((each) => [JSON.stringify(each), each])).values()];
  const [datasets, jobs] = ["datasets_left_out", "jobs_left_out"].map((name) =>
    scopes.map((scope) => scope[name]).filter(Boolean),
  );
  const areAllNamed = scopes.every((scope) => scope.datasets_left_out === scope.examples.length);
  const mayBeMore = (datasets.length > 1 && !areAllNamed) || jobs.length > 1;
  return {
    name: scopes[0].name,
    datasets_left_out: Math.max(examples.length, ...datasets),
    jobs_left_out: Math.max(0, ...jobs),
    examples,
    more: mayBeMore || scopes.some((scope) => scope.more),
  };
}

/** A verdict is of its scope alone, so "safe" must not hide what depends on it outside. */
export function breaksOutside(count) {
  return (
    count > 0 && notice("warn", `Not counted: ${counted(count, "dependant")} outside the scope.`)
  );
}

/** One worker that is away takes many lanes with it, so they are grouped by cause. */
export function missingParts(unavailable = {}) {
  const byCause = Map.groupBy(Object.keys(unavailable), (name) => unavailable[name]);
  return [...byCause].map(([cause, names]) => {
    const more = names.length > NAMED_PARTS ? ` and ${names.length - NAMED_PARTS} more` : "";
    return notice("warn", `Missing ${names.slice(0, NAMED_PARTS).join(", ")}${more}: ${cause}.`);
  });
}

/**
 * One list of a response, with its `state`. `told` is what the response says of that list: its
 * `total`, whether it is `truncated`, the parts that were `unavailable` for it, and whether it
 * is `doubtful`: taken from something incomplete, so that it may or may not be whole.
 */
export function listed(items, told = {}) {
  const { total, truncated, next, doubtful, unavailable = {} } = told;
  if (!items || doubtful || Object.keys(unavailable).length)
    return { items: items ?? [], state: "unavailable" };
  if (total > items.length) return { items, state: "cut", total };
  return { items, state: truncated || next ? "cut" : "whole" };
}

/** Exact only where the server knows it. */
export function countOf({ items, state, total }) {
  return amountOf(total ?? items.length, state === "whole" || total > 0);
}

export function amountOf(count, isExact) {
  if (isExact) return number(count);
  return count > 0 ? `at least ${number(count)}` : "unknown";
}

/** An amount where there is no room for words. `sign` goes before an exact one. */
export function briefly(amount, sign = "") {
  const text = amount.replace(/^\d/, `${sign}$&`).replace("at least ", "≥").replace("unknown", "?");
  return h("span", { title: amount }, text);
}

/** `noun` is a plural. `draw` is called with the items, if there are any. */
export function drawList(list, noun, draw, none = `No ${noun}.`) {
  const { items, state, total } = list;
  if (state === "whole") return items.length ? draw(items) : none && h("p.muted", {}, none);
  const remarks = {
    cut: total
      ? `Showing ${number(items.length)} of ${number(total)} ${noun}.`
      : `There are more ${noun} than are shown.`,
    unavailable: items.length ? `Some ${noun} may be missing.` : `The ${noun} are not known.`,
  };
  return [items.length > 0 && draw(items), h("p.left-out", {}, remarks[state])];
}

const STATUSES = {
  ok: ["good", "✓"],
  failed: ["bad", "✕"],
  late: ["orange", "◷"],
  stale: ["warn", "▲"],
  unknown: ["grey", "?"],
};

/** A sign and a word as well as a colour. A status that the server did not give is "not loaded". */
export function statusTag(status, word = status) {
  const [hue, sign, text] = Object.hasOwn(STATUSES, status)
    ? [...STATUSES[status], word]
    : ["grey absent", "…", "not loaded"];
  return h(
    "span.tag.status",
    { class: hue },
    h("span", { "aria-hidden": "true" }, `${sign} `),
    text,
  );
}
