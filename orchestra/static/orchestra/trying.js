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

  new MutationObserver(prepare).observe(root().parentNode, { childList: true });
  prepare();
})();
