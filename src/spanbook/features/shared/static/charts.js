// A chart's tips, and moving along it with the arrow keys.
const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true, ariaHidden: "true" });
document.body.append(tip);

function show(event) {
  const column = event.target.closest?.(".chart a");
  tip.hidden = !column;
  if (!column) return;
  tip.textContent = column.getAttribute("aria-label").replaceAll(" | ", "\n");
  const box = column.getBoundingClientRect();
  tip.style.left = "0";
  const fits = box.right + tip.offsetWidth + 24 < innerWidth;
  tip.style.left = `${fits ? box.right + 8 : box.left - tip.offsetWidth - 8}px`;
  tip.style.top = `${box.top}px`;
}

document.addEventListener("pointerover", show);
document.addEventListener("focusin", show);
document.addEventListener("scroll", () => (tip.hidden = true));
document.addEventListener("keydown", (event) => {
  const column = event.target.closest?.(".chart a");
  const next = { ArrowLeft: column?.previousElementSibling, ArrowRight: column?.nextElementSibling }[event.key];
  if (next?.matches("a") && !event.altKey) {
    event.preventDefault();
    next.focus();
  }
});
