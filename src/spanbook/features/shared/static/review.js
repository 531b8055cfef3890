// The verdict and note on a run's page. Leaving the page saves the note, and the browser keeps it until the server has.
const ADVICE = {
  401: "your sign-in has expired. Reload the page to sign in",
  403: "it needs the server's write token. Enter it below, or reload the page to be asked",
};

export function review(form) {
  const { note, run } = form.elements;
  const problem = form.querySelector("[role=alert]");
  const key = `spanbook-note ${form.action} ${run.value}`;
  const isEdited = () => note.value.trim() !== note.defaultValue.trim();
  const body = (button) => new URLSearchParams(new FormData(form, button));
  let wasRefused = false;

  /** Returns whether the server took the form. */
  async function save(button) {
    const sent = note.value;
    const response = await fetch(form.action, { method: "POST", body: body(button), redirect: "manual" }).catch(() => null);
    wasRefused = response?.type !== "opaqueredirect";
    if (wasRefused) {
      const cause = ADVICE[response?.status] ?? (await response?.json().catch(() => null))?.message;
      problem.textContent = `Not saved: ${cause ?? "the server does not answer"}.${isEdited() ? " This browser keeps your note." : ""}`;
    } else {
      // More may have been typed meanwhile.
      form.elements.old_note.value = note.defaultValue = sent;
      keepDraft();
    }
    return !wasRefused;
  }

  function keepDraft() {
    isEdited() ? localStorage.setItem(key, note.value) : localStorage.removeItem(key);
  }

  note.addEventListener("input", () => {
    wasRefused = false;
    keepDraft();
  });
  note.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (await save(event.submitter)) location.reload();
  });
  // A link waits for the note, so that a refusal is seen. Once it has been, the link works as usual.
  addEventListener("click", async (event) => {
    const link = event.target.closest("a[href]");
    const staysHere = event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey;
    if (!link || staysHere || wasRefused || !isEdited()) return;
    event.preventDefault();
    if (await save()) location.assign(link.getAttribute("href"));
    else problem.scrollIntoView({ block: "center" });
  });
  addEventListener("pagehide", () => isEdited() && navigator.sendBeacon(form.action, body()));

  note.value = localStorage.getItem(key) ?? note.value;
  keepDraft();
  if (isEdited()) problem.textContent = "This is the note as you left it. Save it to be sure that the server has it.";
}
