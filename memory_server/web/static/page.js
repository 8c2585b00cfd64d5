// The page works without this. It adds search as you type, keys, and the theme switch.
const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

function searchAsYouType(form, results) {
  let timer, request;
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(async () => {
      request?.abort();
      request = new AbortController();
      const address = form.getAttribute("action") + "?" + new URLSearchParams(new FormData(form));
      try {
        const response = await fetch(address + "&partial=1", { signal: request.signal });
        const page = new DOMParser().parseFromString(await response.text(), "text/html");
        results.replaceChildren(...(page.querySelector("#results") ?? page.querySelector("main") ?? page.body).childNodes);
        history.replaceState(null, "", address);
      } catch (error) {
        if (error.name !== "AbortError") results.textContent = "No answer. Is memserver ui still running?";
      }
    }, 120);
  });
}

// Sending a form to a server that has gone would replace the page, and what was typed with it.
function sendOnlyIfAnswered(form) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const answered = await fetch(form.dataset.probe).then((response) => response.ok, () => false);
    document.querySelector("#unsaved").hidden = answered;
    if (answered) form.submit();
  });
}

function move(step) {
  const rows = [...document.querySelectorAll("a.row, [data-row]")];
  const row = rows[Math.max(rows.findIndex((each) => each.contains(document.activeElement)) + step, 0)];
  row?.focus({ preventScroll: true });
  row?.scrollIntoView({ block: "nearest" });
}

// By the second click of a double click, the answer may have put another button under the pointer.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
}, { capture: true });

addEventListener("DOMContentLoaded", () => {
  const search = document.querySelector("#search");
  if (search) searchAsYouType(search, document.querySelector("#results"));
  for (const form of document.querySelectorAll("[data-submit-on-change]")) form.onchange = () => form.submit();
  document.querySelectorAll("[data-probe]").forEach(sendOnlyIfAnswered);
  document.querySelector("#theme").onclick = () => {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
  };

  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) {
      if (key === "Enter") target.form?.requestSubmit();
      return;
    }
    if (target.matches("input, textarea, select")) {
      if (key === "Escape") target.blur();
      if (key !== "ArrowDown" || target.type !== "search") return;
    }
    const inList = target.matches("a.row, [data-row], [type=search]");
    const link = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
    if (key === "j" || (inList && key === "ArrowDown")) move(1);
    else if (key === "k" || (inList && key === "ArrowUp")) move(-1);
    else if (key === "/") search ? search.q.focus() : location.assign(`${document.querySelector("nav a[href^='/memories']").href}#q`);
    else if (link) link.click();
    else return;
    event.preventDefault();
  });
});
