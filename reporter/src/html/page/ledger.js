// The head of the page: what was recorded, and where every sample went.

import { byId, element } from "./dom.js";
import { counted, duration, grouped, percent } from "./format.js";

const NAMED_HOSTS = 3;

function recordingLine({ recording, ledger }) {
  const { command, hosts, kernel, startMs } = recording;
  const parts = [
    command,
    hosts.length > NAMED_HOSTS ? counted(hosts.length, "host") : hosts.join(", "),
    kernel && `Linux ${kernel}`,
    startMs && `${new Date(startMs).toISOString().slice(0, 19).replace("T", " ")} UTC`,
    ledger.streams > 1 && counted(ledger.streams, "recording"),
    ledger.duration_ns && duration(ledger.duration_ns),
  ];
  return parts.filter(Boolean).join(" · ");
}

function tile(title, count, detail, isPoor = false) {
  const values = [typeof count === "number" ? grouped(count) : count, detail].map((text) => element("dd", "", text));
  return element("div", isPoor ? "poor" : "", element("dt", "", title), ...values);
}

/** A count stands out from the share at which the ledger starts to give advice. */
function tiles({ ledger, poor, filtered, edited }) {
  const split = ["user", "kernel", "guest", "idle"].map((part) => `${grouped(ledger[part])} ${part}`);
  const flawTile = (title, flaw, amount) => tile(title, amount, percent(ledger[`${flaw}_percent`], 100), poor.includes(flaw));
  return [
    tile("Samples", ledger.samples, split.join(", ")),
    flawTile("Lost", "lost", ledger.lost),
    flawTile("Truncated", "truncated", ledger.truncated),
    flawTile("Unnamed", "unnamed", ledger.unnamed),
    tile("Throttled", ledger.throttled, "times"),
    tile("Filtered out", filtered, percent(filtered, ledger.samples)),
    ...(edited > 0 ? [tile("Edited", edited, percent(edited, ledger.samples))] : []),
    ...(ledger.unsampled_ns > 0 ? [flawTile("Unsampled", "unsampled", duration(ledger.unsampled_ns))] : []),
  ];
}

function warnings({ ledger, advice, pruned }) {
  return [
    ledger.cut && `The input is cut off (${ledger.cut}); everything before that is shown.`,
    advice,
    pruned && "To bound this page's size, the rarest stacks end in [rare stacks], which has their time.",
  ];
}

function details({ ledger }) {
  const listed = (title, counts) => {
    const largestFirst = Object.entries(counts).sort((a, b) => b[1] - a[1]);
    return largestFirst.length > 0 && `${title}: ${largestFirst.map(([key, n]) => `${key} ${grouped(n)}`).join(", ")}`;
  };
  return [
    listed("Truncated, by reason", ledger.truncated_by_reason),
    listed("Unnamed, by module", ledger.unnamed_by_module),
    ledger.unseen_kernel_ns && `Time in the kernel that could not be sampled: ${duration(ledger.unseen_kernel_ns)}`,
    ...ledger.notices,
  ];
}

function items(lines) {
  return lines.filter(Boolean).map((line) => element("li", "", line));
}

export function showLedger(profile) {
  const more = items(details(profile));
  byId("recording").textContent = recordingLine(profile);
  byId("ledger").append(...tiles(profile));
  byId("warnings").append(...items(warnings(profile)));
  byId("details").lastElementChild.append(...more);
  byId("details").hidden = more.length === 0;
}
