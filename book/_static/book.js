// Figures enlarge on a tap, what scrolls sideways says so, and pages print in light colours.

function enlarge(figure) {
  const dialog = document.createElement("dialog");
  dialog.className = "enlarged";
  const image = Object.assign(new Image(), { src: figure.src, alt: figure.alt });
  const close = Object.assign(document.createElement("button"), { textContent: "Close" });
  dialog.append(close, image);
  dialog.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

function offerEnlarging(figure) {
  figure.classList.add("enlarges");
  figure.tabIndex = 0;
  figure.title = "Enlarge";
  figure.addEventListener("click", (event) => {
    event.preventDefault();
    enlarge(figure);
  });
  figure.addEventListener("keydown", (event) => event.key === "Enter" && enlarge(figure));
}

function signalScrolling(box) {
  const hint = Object.assign(document.createElement("div"), { className: "scroll-hint" });
  hint.textContent = "← scroll sideways →";
  hint.setAttribute("aria-hidden", "true");
  box.after(hint);
  const update = () => {
    const hidden = box.scrollWidth - box.clientWidth;
    box.classList.toggle("scrolls", hidden > 3);
    box.classList.toggle("more-right", hidden - box.scrollLeft > 3);
  };
  box.addEventListener("scroll", update, { passive: true });
  new ResizeObserver(update).observe(box);
  new MutationObserver(update).observe(box, { childList: true, subtree: true }); // MathJax.
}

document.addEventListener("DOMContentLoaded", () => {
  const article = document.querySelector("article.bd-article");
  article?.querySelectorAll("img").forEach(offerEnlarging);
  article
    ?.querySelectorAll("div.math, .output.text_html, .pst-scrollable-table-container, pre")
    .forEach(signalScrolling);
});

let themeOnScreen;
window.addEventListener("beforeprint", () => {
  themeOnScreen ??= document.documentElement.dataset.theme;
  document.documentElement.dataset.theme = "light";
});
window.addEventListener("afterprint", () => {
  if (themeOnScreen) document.documentElement.dataset.theme = themeOnScreen;
  themeOnScreen = undefined;
});
