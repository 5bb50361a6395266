// Makes "All on this page" tick the rows at once. With no script, a link does so by loading the list.
{
  const label = document.querySelector("label.tick-all");
  const ticks = [...document.querySelectorAll(".tick input")];
  if (label) {
    const all = label.querySelector("input");
    const follow = () => {
      all.checked = ticks.every((tick) => tick.checked);
      all.indeterminate = !all.checked && ticks.some((tick) => tick.checked);
    };
    all.addEventListener("change", () => {
      for (const tick of ticks) tick.checked = all.checked;
    });
    for (const tick of ticks) tick.addEventListener("change", follow);
    addEventListener("pageshow", () => setTimeout(follow)); // A browser restores ticks on Back.
    follow();
    label.hidden = false;
    document.querySelector("a.tick-all").hidden = true;
  }
}
