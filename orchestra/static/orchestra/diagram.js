// Scrolls each diagram that is wider than its frame to where the instance is.
addEventListener("DOMContentLoaded", () => {
  for (const canvas of document.querySelectorAll(".orchestra-canvas")) {
    const marks = [".stopped", ".live:not(.is-scope)", ".live", ".heat-4", ".visited.is-end"];
    const node = marks.map((mark) => canvas.querySelector(mark)).find(Boolean);
    if (node) {
      const frame = canvas.getBoundingClientRect();
      const box = node.getBoundingClientRect();
      canvas.scrollBy(
        box.left + box.width / 2 - (frame.left + frame.width / 2),
        box.top + box.height / 2 - (frame.top + frame.height / 2),
      );
    }
  }
});
