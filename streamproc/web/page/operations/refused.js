// The requests that were refused, with who sent them and why.

import { drawList, listed } from "../coverage.js";
import { ago, h, number } from "../dom.js";
import { section, table, tag } from "./parts.js";
import { latest } from "./polling.js";

const HEADINGS = ["Last", "#Times", "Route", "Why", "Sender"];

export async function refusedSection() {
  const draw = (answer) => {
    const { requests, total, dropped, unavailable } = answer;
    const list = listed(requests, {
      total: dropped ? null : total,
      truncated: dropped > 0,
      unavailable,
    });
    const none = "No request has been refused since the start.";
    return drawList(
      list,
      "refused requests",
      (all) => table("refused", HEADINGS, all.map(row)),
      none,
    );
  };
  return section("Refused requests", await latest("refused"), draw);
}

function row({
  last_time,
  count,
  route,
  status,
  cause,
  token,
  address,
  forwarded_for,
  user_agent,
}) {
  const sender = [token && `token ${token}`, address, forwarded_for && `for ${forwarded_for}`];
  return [
    ago(last_time),
    number(count),
    h("code.whole", {}, route),
    [status === 200 ? tag("warn", "in part") : tag("bad", status), " ", cause],
    [sender.filter(Boolean).join(", "), h("div.muted", {}, user_agent)],
  ];
}
