// Not a module: it has to run before the first paint, or a dark page would flash white.
document.documentElement.dataset.bsTheme =
  localStorage.getItem("jobdeck-theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
