// Opens the page: a profile under its ledger, or a comparison under its verdict.

/** @import { Profile } from "./types.js" */
import { element } from "./dom.js";
import { Explorer } from "./explorer.js";
import { showLedger } from "./ledger.js";
import { unpack } from "./profile.js";
import { part } from "./widgets.js";

/** @type {Profile} */
const opened = unpack(part("profile").textContent);
document.body.className = opened.comparison ? "comparison" : "single";
if (opened.comparison) {
  part("recording").textContent = opened.comparison.setting;
  part("verdict").textContent = opened.comparison.headline;
  part("warnings").append(...opened.comparison.caveats.map((line) => element("li", "", line)));
} else {
  showLedger(opened);
}
if (opened.lanes.length > 0) {
  new Explorer(opened);
} else {
  part("controls").hidden = true;
  part("views").textContent = "There are no samples to show.";
}
