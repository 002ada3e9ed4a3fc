// Sorting, filtering and printing of tables. The page can be read without any of it.
const PRINTED_ROWS = 200;  // Of a table that the reader has not opened.
const ROWS_A_BLOCK = 28;  // Two blocks fill a page. Chromium does not repeat headings inside <details>.

for (const part of document.querySelectorAll("details")) {
  const table = part.querySelector("table"), body = table.tBodies[0], headings = [...table.rows[0].cells];

  for (const heading of headings) {
    heading.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const text = row => row.cells[heading.cellIndex].textContent;
      const number = row => text(row) === "∞" ? Number.MAX_VALUE : Number(text(row));
      const order = heading.classList.contains("text")
        ? (a, b) => text(a).localeCompare(text(b), "en", { numeric: true })
        : (a, b) => number(a) - number(b);
      body.append(...[...body.rows].sort((a, b) => (!text(a) - !text(b)) || sign * order(a, b)));
    });
  }

  // A row stays if each word is in its name or in one of its cells of text.
  part.querySelector("input")?.addEventListener("input", event => {
    const words = event.target.value.toLowerCase().split(/\s+/);
    for (const row of body.rows) {
      const text = [row.dataset.name, ...[...row.querySelectorAll(".text")].map(cell => cell.textContent)].join(" ");
      row.hidden = !words.every(word => text.toLowerCase().includes(word));
    }
    part.querySelector("output").value = `${[...body.rows].filter(row => !row.hidden).length} of ${body.rows.length} rows`;
  });

  // The keys stay in view while the other columns scroll, unless they would fill the view.
  new ResizeObserver(() => {
    let left = 0;
    const keys = [...table.rows[0].querySelectorAll(".key")].map(key => (left += key.offsetWidth) - key.offsetWidth);
    if (left > 0.75 * table.parentNode.clientWidth) keys.length = Math.min(keys.length, 1);
    for (const row of table.rows) keys.forEach((offset, at) => row.cells[at].style.left = `${offset}px`);
  }).observe(table);

  // On paper, a wide table becomes several, each with the keys and some of the other columns.
  const printed = part.querySelector(".printed");
  let wasOpen;
  addEventListener("beforeprint", () => {
    wasOpen = part.open;
    part.open = true;
    const rows = [...body.rows].filter(row => !row.hidden).slice(0, wasOpen ? undefined : PRINTED_ROWS);
    printed.replaceChildren(rows.length < body.rows.length ? `${rows.length} of the rows are printed.` : "");
    for (const columns of JSON.parse(table.dataset.parts)) {
      for (let first = 0; first < rows.length; first += ROWS_A_BLOCK) {
        const copy = printed.appendChild(document.createElement("table"));
        const add = (section, row) => section.insertRow().append(...columns.map(at => row.cells[at].cloneNode(true)));
        add(copy.createTHead(), table.rows[0]);
        copy.createTBody();
        for (const row of rows.slice(first, first + ROWS_A_BLOCK)) add(copy.tBodies[0], row);
      }
    }
  });
  addEventListener("afterprint", () => {
    part.open = wasOpen;
    printed.replaceChildren();
  });
}

addEventListener("hashchange", () => document.querySelector("details:target")?.setAttribute("open", ""));
