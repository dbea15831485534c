// The health of the datasets that are drawn.

import { answerOrFailure, drawAnswer } from "../coverage.js";
import { ask } from "./answers.js";
import { keyOf } from "./place.js";

const MOST_URL_LENGTH = 6000; // the server takes request lines of 8 KB

/** Gives each card the `health` that the server told, and returns notices of what it did not. */
export async function addHealth(scene) {
  const datasets = [...scene.cards.values()].flatMap((card) => card.dataset ?? []);
  const answers = await Promise.all(
    slices(datasets).map((slice) => {
      const dataset = slice.map((each) => each.name);
      const namespace = slice.map((each) => each.namespace);
      return answerOrFailure(ask("statuses", { dataset, namespace, now: scene.place.at }));
    }),
  );
  for (const health of answers.flatMap((answer) => answer.statuses ?? [])) {
    const card = scene.cards.get(keyOf(health.dataset));
    if (card) card.health = health;
  }
  const worst =
    answers.find((answer) => answer.failure) ?? answers.find((answer) => !answer.complete);
  return worst && drawAnswer("Health", worst);
}

function slices(datasets) {
  const found = [];
  let room = 0;
  for (const each of datasets) {
    const { length } = `&${new URLSearchParams({ dataset: each.name, namespace: each.namespace })}`;
    if (length > room) {
      found.push([]);
      room = MOST_URL_LENGTH;
    }
    found.at(-1).push(each);
    room -= length;
  }
  return found;
}
