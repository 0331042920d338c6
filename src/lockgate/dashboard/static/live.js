// Keeps a page current. Every page works without it.
//
// When the pulse changes, the page is fetched again, and the children of each [data-live] element are
// matched by id. One that the server sends unchanged is not touched, so focus, scroll and forms survive.
"use strict";

const INTERVAL = 1500;
const served = new WeakMap();
let pulse = document.body.dataset.pulse;

async function get(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

function replace(old, fresh) {
  const controls = "a, button, summary, input, select";
  const focused = [...old.querySelectorAll(controls)].indexOf(document.activeElement);
  const opened = [...old.querySelectorAll("details")].map((details) => details.open);
  fresh.querySelectorAll("details").forEach((details, index) => (details.open = opened[index]));
  old.replaceWith(fresh);
  fresh.querySelectorAll(controls)[focused]?.focus({ preventScroll: true });
}

// It keeps its height, or the next Approve would slide under the pointer. Its content may have been forgotten.
function empty(element, words) {
  element.style.height = `${element.getBoundingClientRect().height}px`;
  element.classList.add("gone");
  element.replaceChildren(words);
}

function retire(element, source) {
  const call = element.dataset.stays;
  if (call === undefined) return element.remove();
  const changed = [...source.children].some((child) => child.dataset.stays === call);
  empty(element, changed ? "This has changed, and is shown again below." : "No longer waiting");
  element.removeAttribute("id");
}

function merge(region, source) {
  const wanted = new Set([...source.children].map((child) => child.id));
  [...region.children].filter((child) => !wanted.has(child.id)).forEach((child) => retire(child, source));
  const present = new Map([...region.children].map((child) => [child.id, child]));
  let previous = null;
  for (const fresh of [...source.children]) {
    served.set(fresh, fresh.outerHTML);
    let element = present.get(fresh.id);
    if (element && served.get(element) !== served.get(fresh)) {
      replace(element, fresh);
      element = fresh;
    }
    element ??= fresh;
    place(region, element, previous);
    previous = element;
  }
}

function place(region, element, previous) {
  let next = previous ? previous.nextElementSibling : region.firstElementChild;
  while (next?.classList.contains("gone")) next = next.nextElementSibling;
  if (next === element) return;
  const focused = document.activeElement;
  region.insertBefore(element, next);
  if (element.contains(focused)) focused.focus({ preventScroll: true });
}

async function refresh() {
  const now = await get(`${document.body.dataset.root}/pulse`);
  if (now === pulse) return;
  const [waiting, forgotten] = now.split(".");
  if (forgotten !== pulse.split(".")[1]) {
    const words = "Hidden, since a session has been forgotten. Reload to see what is left.";
    document.querySelectorAll("[data-of-sessions]").forEach((element) => empty(element, words));
  }
  const regions = document.querySelectorAll("[data-live]");
  if (regions.length) {
    const page = new DOMParser().parseFromString(await get(location.href), "text/html");
    regions.forEach((region) => merge(region, page.getElementById(region.id)));
  }
  const held = Number(waiting) || "";
  document.getElementById("held").textContent = held;
  document.title = document.title.replace(/^(\(\d+\) )?/, held && `(${held}) `);
  pulse = now;
}

async function poll() {
  const offline = document.getElementById("offline");
  await refresh().then(() => (offline.hidden = true), () => (offline.hidden = false));
  setTimeout(poll, INTERVAL);
}

// The line of the policy that an error names.
function select(source) {
  const lines = source.value.split("\n").slice(0, source.dataset.line);
  const end = lines.join("\n").length;
  source.focus({ preventScroll: true });
  source.setSelectionRange(end - lines.at(-1).length, end);
  source.scrollTop = (lines.length - 5) * parseFloat(getComputedStyle(source).lineHeight);
}

document.querySelectorAll("textarea[data-line]").forEach(select);
document.querySelectorAll("[data-live] > *").forEach((child) => served.set(child, child.outerHTML));
if (pulse) setTimeout(poll, INTERVAL / 3);
