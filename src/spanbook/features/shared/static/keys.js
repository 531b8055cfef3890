// Shortcuts. A control names its own, in `data-key`.
let prefix = "";
let isFormSent = false;
addEventListener("submit", (event) => (isFormSent = !event.defaultPrevented));

/** The key that was pressed, unless it is being typed or is the browser's. */
export function shortcut(event) {
  const isTaken = event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented;
  return isTaken || event.target.matches?.("input, select, textarea") ? null : event.key;
}

function moveInList(step) {
  const links = [...document.querySelectorAll("a.row-link")];
  const current = links.indexOf(document.activeElement);
  links[current < 0 ? 0 : current + step]?.focus();
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.target.matches("input, textarea")) event.target.blur();
  const key = shortcut(event);
  const control = key && document.querySelector(`[data-key="${CSS.escape(prefix + key)}"]`);
  prefix = key === "g" ? "g " : "";
  if (control) {
    event.preventDefault();
    // A key that is held down, or pressed before the next page has come, must not judge a run unseen.
    if (control.matches("form button") && (event.repeat || isFormSent)) return;
    if (control.matches("input")) control.select();
    // Typing adds to a note, where it replaces a search.
    if (control.matches("textarea")) control.selectionStart = control.value.length;
    control.matches("input, textarea") ? control.focus() : control.click();
  } else if (key === "j" || key === "k") {
    moveInList(key === "j" ? 1 : -1);
  }
});
