// An invitation's secret follows the # of its link, which a browser sends to nobody. This hands it over in a form.

function handOver() {
  const secret = location.hash.slice(1);
  if (!secret || secret === "content") return; // the latter is the page's own "Skip to the content"
  history.replaceState(null, "", location.pathname);
  const form = document.getElementById("open-invitation");
  form.link.value = secret;
  form.submit();
}

addEventListener("hashchange", handOver);
handOver();
