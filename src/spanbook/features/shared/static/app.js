// What every page does. The server works out and words every figure; scripts only show, hide and fetch.
import "./charts.js";
import "./keys.js";
import { watch } from "./live.js";
import { review } from "./review.js";
import { labelCells } from "./tables.js";
import { Trace } from "./trace.js";
import { transcript } from "./transcript.js";

// This script is at PREFIX/static/EDITION/app.js.
const COOKIE_PATH = new URL("../..", import.meta.url).pathname.slice(0, -1) || "/";

function remember(name, value) {
  document.cookie = `spanbook-${name}=${encodeURIComponent(value)}; path=${COOKIE_PATH}; max-age=31536000; samesite=lax`;
}

// The server prints times, and cuts days, in the zone that the cookie names.
function sendZone() {
  const minutes = -new Date().getTimezoneOffset();
  const clock = new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16);
  const before = document.cookie;
  remember("zone", `${Intl.DateTimeFormat().resolvedOptions().timeZone} ${minutes < 0 ? "-" : "+"}${clock}`);
  const changed = document.cookie.split("; ").some((each) => !before.split("; ").includes(each));
  if (changed && document.querySelector("time, .chart")) location.reload();
}

sendZone();

// A browser does not send the anchor of the page that asked for a sign-in, so it is added to the way back.
for (const field of document.querySelectorAll("form[action$='/signin'] [name=next]")) field.value += location.hash;
for (const link of document.querySelectorAll("a[href*='/signin/oidc']")) {
  const query = new URLSearchParams(link.search);
  query.set("next", query.get("next") + location.hash);
  link.search = query;
}

document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  remember("theme", (root.dataset.theme = isDark ? "light" : "dark"));
});

for (const form of document.querySelectorAll("form[role=search]")) {
  const trimmed = ([name, text]) => [name, form.elements[name].type === "hidden" ? text : text.trim()];
  form.addEventListener("change", (event) => event.target.matches("select") && form.requestSubmit());
  // Empty fields are left out, so that the address is worth sharing.
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    location.search = new URLSearchParams([...new FormData(form)].map(trimmed).filter(([, text]) => text));
  });
}

// After Back, a browser fills the controls in as they were left, and not as the address and the results have them.
for (const form of document.forms) form.autocomplete = "off";
addEventListener("pageshow", (event) => event.persisted && location.reload());

document.querySelectorAll("form.verdict").forEach(review);

document.querySelectorAll("#transcript").forEach(transcript);

const section = document.getElementById("trace");
const trace = section && new Trace(section);
watch((part) => (part.id === "size" ? trace.renew() : labelCells(part)));
// After `watch` has noted the page as the server sent it.
labelCells(document);
