// Each time that the designer's script swaps in the next page of a trial, this one starts the script
// of the form there.
(() => {
  const formsScript = document.currentScript.dataset.forms;
  const root = () => document.getElementById("orchestra-designer");

  function prepare() {
    if (root().querySelector(".form-file[data-updates]")) {
      document.head.append(Object.assign(document.createElement("script"), { src: formsScript }));
    }
  }

  // Every page of a trial has the same address, so a double click would answer the next task too.
  function refuseWhileBusy(event) {
    if (!root().hasAttribute("aria-busy")) return;
    event.preventDefault();
    event.stopPropagation();
  }

  addEventListener("submit", refuseWhileBusy, { capture: true });
  new MutationObserver(prepare).observe(root().parentNode, { childList: true });
  prepare();
})();
