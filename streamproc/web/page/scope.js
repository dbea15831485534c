// The scope chooser in the header. The choice is in the link, from which every request takes it.

import { getUnscoped } from "./api.js";
import { answerOrFailure } from "./coverage.js";
import { h } from "./dom.js";
import { chosenScope, linkWith } from "./route.js";

const EVERYTHING = "all";

/** It is hidden while there is nothing to choose from. */
export async function drawScopes(select) {
  const answer = await answerOrFailure(getUnscoped("scopes"));
  const usual = answer.failure ? "default" : (answer.default ?? EVERYTHING);
  const chosen = chosenScope() ?? usual;
  const names = new Set([usual, ...(answer.scopes ?? []), chosen, EVERYTHING]);
  const option = (name) =>
    h("option", { value: name, selected: name === chosen }, `Scope: ${name}`);
  select.replaceChildren(...[...names].map(option));
  select.hidden = answer.failure ? !chosenScope() : names.size === 1;
  select.onchange = () => {
    const scope = answer.failure && select.value === usual ? null : select.value;
    location.assign(linkWith({ scope, pages: null }));
  };
}
