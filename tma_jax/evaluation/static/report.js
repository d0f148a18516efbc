const PAGE = 25;
const form = document.querySelector("form");
const more = document.getElementById("more");
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/\s+/g, " ").trim();
const rows = [...document.querySelectorAll("section")].map((section) => ({
  section,
  keys: JSON.parse(section.dataset.keys).map(folded),
  text: folded(section.textContent),
  results: ["", ...section.dataset.results.split(",")],
  probability: Number(section.dataset.probability) || 0,
}));

function distance(row, words) {
  const file = row.keys[0]?.split("/").at(-1) ?? "";
  const matches = [
    !words || row.keys[0] === words || row.keys[1] === words,
    row.keys.includes(words) || file === words || file.replace(/\.\w+$/, "") === words,
    row.keys.some((key) => key.includes(words)),
    row.text.includes(words),
  ];
  return matches.indexOf(true);
}

function show(count) {
  const [words, order] = [folded(form.search.value), Number(form.order.value)];
  for (const row of rows) {
    row.distance = distance(row, words);
    row.section.hidden = row.distance < 0 || !row.results.includes(form.result.value);
  }
  const found = rows.filter((row) => !row.section.hidden);
  found.sort((a, b) => a.distance - b.distance || order * (a.probability - b.probability));
  found.forEach(({ section }, place) => {
    section.classList.toggle("later", place >= count);
    more.before(section);
  });
  form.count.value = `${found.length} of ${rows.length}`;
  more.hidden = found.length <= count;
  more.textContent = `Show more: ${found.length - count} follow`;
  more.onclick = () => show(2 * count);
}

function sortBy(heading) {
  const body = document.querySelector("tbody");
  const cellOf = (line) => line.cells[heading.cellIndex];
  const byNumber = "order" in cellOf(body.rows[0]).dataset;
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : byNumber;
  const collator = new Intl.Collator(undefined, { numeric: true });
  const compare = (a, b) => (byNumber ? a.dataset.order - b.dataset.order : collator.compare(a.textContent, b.textContent));
  body.append(...[...body.rows].sort((a, b) => (descending ? -1 : 1) * compare(cellOf(a), cellOf(b))));
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
}

for (const heading of document.querySelectorAll("th")) heading.onclick = () => sortBy(heading);
for (const link of document.querySelectorAll("[data-search]")) {
  link.onclick = () => {
    form.reset();
    form.search.value = link.dataset.search;
    show(PAGE);
  };
}
form.oninput = () => show(PAGE);
form.onsubmit = (event) => event.preventDefault();
show(PAGE);
