// Review works without this. It adds a key for each answer, and sends answers without leaving the page.
document.documentElement.dataset.keys = "";

// While an answer is under way, the keys that were pressed meanwhile. They are meant for the item that comes next.
let waiting = null;

const isTyping = () => document.activeElement.matches("input, textarea, select");

function focusOn(item) {
  item.focus({ preventScroll: true });
  item.scrollIntoView({ block: "nearest" });
}

function focusInside(panel) {
  const field = panel.querySelector("textarea");
  panel.closest(".item").scrollIntoView({ block: "nearest" });
  field.focus();
  field.setSelectionRange(field.value.length, field.value.length);
}

// A form that the user has typed into stays as it is, unless it is the one that was just sent.
function carryOverTyping(page, sent) {
  for (const form of document.querySelectorAll("details form[data-touched]")) {
    if (form === sent) continue;
    const panel = form.parentElement;
    const key = panel.querySelector("summary").dataset.answer;
    const fresh = page.querySelector(`#${form.closest(".item").id} summary[data-answer="${key}"]`)?.parentElement;
    if (!fresh) continue;
    form.elements.next.value = fresh.querySelector("[name=next]").value;
    fresh.replaceWith(panel);
  }
}

async function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const response = await fetch(form.getAttribute("action"), { method: "POST", body });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.querySelector("#queue")) throw new Error((page.querySelector(".empty p") ?? page.body).textContent);
  const next = page.querySelector("[autofocus]");
  next?.removeAttribute("autofocus");
  const position = scrollY;
  carryOverTyping(page, form);
  for (const id of ["#progress", "#queue"]) document.querySelector(id).replaceWith(page.querySelector(id));
  scrollTo(0, position);
  history.replaceState(null, "", response.redirected ? response.url : location.href);
  if (next) focusOn(next);
  const refused = !response.ok && next?.querySelector("details[open]");
  if (refused) {
    refused.querySelector("form").dataset.touched = "";
    focusInside(refused);
  }
  return response.ok;
}

addEventListener("submit", async (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  if (waiting) return;
  waiting = [];
  const succeeded = await send(event.target, event.submitter).catch((error) => {
    const problem = document.querySelector("#problem");
    const gone = "No answer. Is memserver ui still running? What you typed is still here.";
    problem.textContent = error instanceof TypeError ? gone : error.message;
    problem.hidden = false;
  });
  const keys = succeeded ? waiting : [];
  waiting = null;
  // Once a key has opened a form, the rest were text. They must not be taken for answers.
  for (const key of keys) {
    if (!isTyping()) document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    else if (key.length === 1) document.execCommand("insertText", false, key);
  }
});

// The address names the item that has the focus, so that Back and a reload return to it, or else to its neighbour.
addEventListener("focusin", (event) => {
  const item = event.target.closest(".item");
  if (!item) return;
  const address = new URL(location);
  address.searchParams.set("focus", item.id.replace("item-", ""));
  address.searchParams.append("focus", item.querySelector("[name=next]").value);
  history.replaceState(null, "", address);
});

addEventListener("input", (event) => event.target.form?.setAttribute("data-touched", ""));

addEventListener("click", (event) => {
  const panel = event.target.closest("summary")?.parentElement;
  if (!panel || panel.open) return;
  event.preventDefault();
  panel.open = true;
  focusInside(panel);
});

// This runs before the listener of page.js, which moves the focus.
addEventListener("keydown", (event) => {
  const { key, target } = event;
  const item = target.closest(".item");
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (waiting) {
    if (!event.repeat) waiting.push(key);
  } else if (key === "Escape" && item) {
    for (const panel of item.querySelectorAll("details")) panel.open = false;
    focusOn(item);
  } else {
    const offered = [...document.querySelectorAll("#progress [data-answer]"), ...(item?.querySelectorAll("[data-answer]") ?? [])];
    const pressed = offered.find((each) => each.dataset.answer === key);
    if (!pressed || isTyping()) return;
    // A key that is held down would answer items that nobody has read.
    if (pressed.parentElement.open) focusInside(pressed.parentElement);
    else if (!event.repeat) pressed.click();
  }
  event.preventDefault();
  event.stopImmediatePropagation();
}, { capture: true });
