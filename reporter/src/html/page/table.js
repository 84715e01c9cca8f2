// The table of functions: sortable, narrowed by the search, and shown a page at a time.

import { byId, element } from "./dom.js";
import { amount, counted, percent } from "./format.js";

const PAGE_ROWS = 100;

export class FunctionTable {
  #headings = [...byId("functions").querySelectorAll("th")];
  #onPick;
  #selection = null;
  #rows = [];
  #matches = null;
  #order = { key: "self", isDescending: true };
  #shown = PAGE_ROWS;

  /** `onPick` gets the name of a function that is clicked. */
  constructor(onPick) {
    this.#onPick = onPick;
    for (const heading of this.#headings) heading.addEventListener("click", () => this.#sortBy(heading));
    byId("more").addEventListener("click", () => this.#fill(2 * this.#shown));
  }

  show(selection) {
    const { self, total } = selection.byFunction();
    const row = ({ name, module }, id) => ({ id, name, module, self: self[id], total: total[id] });
    this.#selection = selection;
    this.#rows = selection.profile.functions.map(row).filter((each) => each.total > 0);
    this.#sort();
  }

  narrow(matches) {
    this.#matches = matches;
    this.#fill(PAGE_ROWS);
  }

  /** Numbers start from the largest, and names from A. A second click turns the order round. */
  #sortBy(heading) {
    const { key } = heading.dataset;
    const isAgain = key === this.#order.key;
    this.#order = { key, isDescending: isAgain ? !this.#order.isDescending : heading.matches(".number") };
    this.#sort();
  }

  #sort() {
    const { key, isDescending } = this.#order;
    const sign = isDescending ? -1 : 1;
    this.#rows.sort((a, b) => sign * ((a[key] > b[key]) - (a[key] < b[key])) || b.total - a.total || a.id - b.id);
    for (const heading of this.#headings) {
      const direction = isDescending ? "descending" : "ascending";
      heading.setAttribute("aria-sort", heading.dataset.key === key ? direction : "none");
    }
    this.#fill(PAGE_ROWS);
  }

  #fill(shown) {
    const rows = this.#matches ? this.#rows.filter(({ id }) => this.#matches[id]) : this.#rows;
    const body = document.createDocumentFragment();
    rows.slice(0, shown).forEach((row) => body.append(this.#rowElement(row)));
    this.#shown = shown;
    byId("functions").tBodies[0].replaceChildren(body);
    byId("more").hidden = rows.length <= shown;
    byId("count").textContent = counted(rows.length, this.#matches ? "matching function" : "function");
  }

  #rowElement({ name, module, self, total }) {
    const nameCell = element("td", "name", name);
    nameCell.title = name;
    const row = element("tr", "", this.#weightCell(self), this.#weightCell(total), nameCell);
    row.append(element("td", "muted", module));
    row.addEventListener("click", () => {
      // Dragging over a name is for copying it.
      if (getSelection().isCollapsed) this.#onPick(name);
    });
    return row;
  }

  #weightCell(weight) {
    const { measure, weight: whole } = this.#selection;
    const figure = element("small", "muted", amount(weight, measure));
    const cell = element("td", "number", figure, element("span", "", percent(weight, whole)));
    cell.style.setProperty("--share", `${(100 * weight) / whole}%`);
    return cell;
  }
}
