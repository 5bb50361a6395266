// Saves a table's cell on leaving it, so that overlaps and gaps show as they are made, and takes
// rows that are pasted into the grid. `designer.js` does the sending. The page works without both.
(() => {
  const byId = (id) => document.getElementById(id);
  const isCell = (element) => element.matches?.(".orchestra-grid input");
  let isPressing = false;
  let isDue = false;

  function saveIfDue() {
    // Replacing the page under a pressed pointer would lose the click.
    if (!isDue || isPressing) return;
    isDue = false;
    const cells = [...document.querySelectorAll(".orchestra-grid input")];
    const isAdding = ["orchestra-field", "orchestra-name", "orchestra-pasted"].some((id) => byId(id)?.value);
    if (!isAdding && cells.some((cell) => cell.value !== cell.defaultValue)) byId("orchestra-sheet").requestSubmit();
  }

  document.addEventListener("focusout", ({ target, relatedTarget }) => {
    if (!isCell(target) || target.value === target.defaultValue) return;
    setTimeout(() => {
      // A cell also loses the focus when the page is replaced, and when the window is left.
      const isLeft = target.isConnected && target !== document.activeElement;
      // A list that has been opened would close if the page were replaced.
      isDue = isLeft && !relatedTarget?.matches("select, textarea") && !(isPressing && relatedTarget?.matches("button, a"));
      saveIfDue();
    });
  });

  document.addEventListener("pointerdown", () => (isPressing = true));
  for (const name of ["pointerup", "pointercancel"]) {
    document.addEventListener(name, () => setTimeout(() => ((isPressing = false), saveIfDue())));
  }

  document.addEventListener("keydown", (event) => {
    // Enter goes to the cell below, as in a spreadsheet.
    const place = event.key === "Enter" && !event.isComposing && /^cell-(\d+)-(\d+)$/.exec(event.target.id);
    const below = place && byId(`cell-${Number(place[1]) + 1}-${place[2]}`);
    if (!below) return;
    event.preventDefault();
    below.select();
    below.focus();
  });

  document.addEventListener("paste", (event) => {
    const text = event.clipboardData.getData("text/plain");
    if (!isCell(event.target) || !/[\t\n]/.test(text.replace(/\r?\n$/, ""))) return;
    event.preventDefault();
    byId("orchestra-pasted").value = text;
    byId("orchestra-sheet").requestSubmit(byId("orchestra-paste"));
  });
})();
