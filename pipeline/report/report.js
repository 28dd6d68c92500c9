const CHART_HEIGHT = 340;

// A legend gets room of its own under the chart, however many lines it takes at this width.
async function draw(element) {
  const {data, layout} = JSON.parse(element.nextElementSibling.textContent);
  const legend = {orientation: "h", yref: "container", y: 0, yanchor: "bottom", xref: "container", x: 0, maxheight: 2000};
  const common = {margin: {t: 24, r: 12, b: 44, l: 56}, font: {family: "system-ui, sans-serif", size: 12}, legend, showlegend: true};
  const height = layout.height || CHART_HEIGHT, options = {displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]]};
  await Plotly.newPlot(element, data, {...common, ...layout, height, width: element.clientWidth}, options);
  const parts = [".legend .bg", ".xaxislayer-above"].map(part => element.querySelector(part)?.getBoundingClientRect().height || 0);
  await Plotly.relayout(element, {height: height + parts[0] + Math.max(0, parts[1] - 20)});
  element.dataset.width = element.clientWidth;
}

// Charts are drawn when they are first shown, and again when their width changes.
const widths = new WeakMap();
const watcher = new ResizeObserver(entries => {
  for (const {target} of entries) {
    if (target.clientWidth && widths.get(target) != target.clientWidth) {
      widths.set(target, target.clientWidth);
      setTimeout(draw, 0, target);
    }
  }
});
for (const chart of document.querySelectorAll("section > .charts .chart")) {
  widths.set(chart, chart.clientWidth);
  draw(chart);
  watcher.observe(chart);
}
for (const more of document.querySelectorAll("section > details"))
  more.addEventListener("toggle", () => more.querySelectorAll(".chart").forEach(chart => watcher.observe(chart)), {once: true});

for (const box of document.querySelectorAll(".table")) {
  const body = box.querySelector("tbody"), filter = box.querySelector("input");
  const rows = [...body.rows], headers = [...box.querySelectorAll("th")];
  let most = Number(box.dataset.shown);

  function show() {
    const words = filter ? filter.value.toLowerCase().split(/\s+/) : [];
    const matching = rows.filter(row => words.every(word => row.textContent.toLowerCase().includes(word)));
    const shown = matching.slice(0, most);
    for (const row of shown) {
      row.hidden = false;
      // Cells learn their column only now, which keeps a page of many trials small.
      headers.forEach((header, index) => {
        row.cells[index].className = header.className;
        row.cells[index].dataset.header = header.textContent;
      });
    }
    body.replaceChildren(...shown);
    if (filter) box.querySelector(".count").textContent = `${shown.length} of ${matching.length}`;
  }

  function sortBy(header) {
    const sign = header.ariaSort == "ascending" ? -1 : 1, text = row => row.cells[header.cellIndex].textContent.trim();
    const byNumber = (a, b) => (parseFloat(a) || 0) - (parseFloat(b) || 0);
    const order = header.className == "number" ? byNumber : new Intl.Collator("en", {numeric: true}).compare;
    rows.sort((a, b) => !text(a) - !text(b) || sign * order(text(a), text(b)));  // empty cells go last
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    box.classList.add("sorted");
    show();
  }

  for (const header of headers) {
    header.onclick = () => sortBy(header);
    header.onkeydown = event => { if (event.key == "Enter") sortBy(header); };
  }
  if (filter) {
    filter.oninput = show;
    box.querySelector("button").onclick = () => { most = Infinity; show(); };
  }
  show();
}
