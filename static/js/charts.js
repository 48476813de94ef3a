// Draws each data-figure element from the JSON it names, in the page's colours.

export function draw(within = document) {
  const page = getComputedStyle(document.body);
  const isDark = document.documentElement.dataset.bsTheme === "dark";
  const [text, grid, surface] = isDark ? ["#c3cad6", "#334155", "#1f2937"] : ["#4b5563", "#e5e7eb", "#ffffff"];
  for (const chart of within.querySelectorAll("[data-figure]")) {
    if (chart.closest("[role=tabpanel][hidden]")) continue; // it would have no width
    const { data, layout } = JSON.parse(document.getElementById(chart.dataset.figure).textContent);
    chart.hidden = chart.parentElement.querySelector(".chart-empty") !== null;
    if (chart.hidden) continue;
    for (const axis of [layout.xaxis, layout.yaxis].filter(Boolean)) Object.assign(axis, { gridcolor: grid, zerolinecolor: grid });
    Object.assign(layout, {
      font: { family: page.fontFamily, size: 12, color: text },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      hoverlabel: { bgcolor: surface, bordercolor: grid, namelength: -1 },
      uirevision: true, // an update keeps the viewer's zoom and hidden lines
    });
    Plotly.react(chart, data, layout, { responsive: true, displayModeBar: false });
  }
}

draw();
document.addEventListener("refreshed", () => draw());
document.addEventListener("theme-changed", () => draw());
