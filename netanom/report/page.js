// Sorting, filtering, downloading and printing of tables. The page can be read without any of it.

const PRINTED_COLUMNS = 7;  // So many columns of results fit across A4, beside the keys.

// The number that a cell starts with, such as 1660 for "1,660", and 0.1 for "<0.1%".
function numberIn(text) {
  return text.startsWith("∞") ? Number.MAX_VALUE : parseFloat(text.replace(/[,<>]/g, ""));
}

function sortBy(table, heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of table.rows[0].cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

  const isText = heading.classList.contains("text");
  const textOf = row => row.cells[heading.cellIndex].textContent;
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const a = textOf(first);
    const b = textOf(second);
    if (!a || !b) return !a - !b;  // Empty cells come last in either order.
    return sign * (isText ? a.localeCompare(b, "en", { numeric: true }) : numberIn(a) - numberIn(b));
  });
  table.tBodies[0].append(...rows);
}

// A number matches only a whole number, so that 5 finds neither 15 nor 0.5. Other words match any part of a name.
function matches(row, word) {
  const cells = [...row.cells].map(cell => cell.firstChild?.textContent.toLowerCase() ?? "");
  if (/^[\d.,]*\d%?$/.test(word)) {
    const unit = word.endsWith("%") ? "%" : "";
    return cells.some(cell => cell.endsWith(unit) && numberIn(cell) === numberIn(word));
  }
  return cells.some(cell => cell.includes(word));
}

function visibleRows(table) {
  return [...table.tBodies[0].rows].filter(row => !row.hidden);
}

function filter(table, text, counter) {
  const words = text.toLowerCase().split(/\s+/);
  for (const row of table.tBodies[0].rows) row.hidden = !words.every(word => matches(row, word));
  counter.value = `${visibleRows(table).length} of ${table.tBodies[0].rows.length} rows`;
}

function csvAddress(table) {
  const lines = [table.rows[0], ...visibleRows(table)].map(row => row.dataset.csv + "\r\n");
  const byteOrderMark = "\uFEFF";  // By this, spreadsheets know UTF-8.
  return URL.createObjectURL(new Blob([byteOrderMark, ...lines], { type: "text/csv" }));
}

// The keys stay in view while the other columns scroll, unless they would fill the view.
function pinKeys(table) {
  let left = 0;
  for (const key of table.rows[0].querySelectorAll(".key")) {
    if (left + key.offsetWidth > 0.6 * table.parentNode.clientWidth) break;
    for (const row of table.rows) row.cells[key.cellIndex].style.left = `${left}px`;
    left += key.offsetWidth;
  }
}

// On paper, a wide table becomes several, each with the keys and some of the other columns.
function printedParts(table) {
  const keyCount = table.rows[0].querySelectorAll(".key").length;
  const parts = [];
  for (let first = keyCount; first < table.rows[0].cells.length; first += PRINTED_COLUMNS) {
    const part = table.cloneNode(true);
    for (const row of part.rows) {
      const cells = [...row.cells];
      row.replaceChildren(...cells.slice(0, keyCount), ...cells.slice(first, first + PRINTED_COLUMNS));
    }
    parts.push(part);
  }
  return parts;
}

for (const box of document.querySelectorAll(".table")) {
  const table = box.querySelector("table");
  const scroller = table.parentNode;
  const printed = box.querySelector(".printed");

  for (const heading of table.rows[0].cells) heading.addEventListener("click", () => sortBy(table, heading));
  box.querySelector("input")?.addEventListener("input", event => {
    filter(table, event.target.value, box.querySelector("output"));
  });
  box.querySelector("a").addEventListener("click", event => { event.target.href = csvAddress(table); });

  new ResizeObserver(() => {
    box.querySelector(".more").hidden = scroller.scrollWidth <= scroller.clientWidth;
    pinKeys(table);
  }).observe(scroller);

  addEventListener("beforeprint", () => {
    if (!box.closest("details:not([open])")) printed.replaceChildren(...printedParts(table));
  });
  addEventListener("afterprint", () => printed.replaceChildren());
}
