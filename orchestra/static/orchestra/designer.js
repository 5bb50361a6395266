// Makes the designer's pages feel immediate. Every link and form also works without this script.
//
// A link to the same page, and any form without `data-leaves`, is fetched and swapped in. A form
// with `data-keeps` is saved before anything else is done, and an input with `data-saves` saves its
// form as soon as it changes.
(() => {
  const root = () => document.getElementById("orchestra-designer");
  const all = (selector) => [...root().querySelectorAll(selector)];
  let queue = Promise.resolve();
  let unsaved = null; // The form in which something has been typed.
  let typedMeanwhile = new Map(); // By name, the values typed while a request was on its way.
  let isBrowsingAList = false;

  // One thing is done at a time, each on the page that the one before has left.
  function enqueue(work) {
    queue = queue.then(async () => {
      root().setAttribute("aria-busy", "true");
      try {
        await work();
      } catch {
        const alert = document.getElementById("orchestra-error");
        alert.textContent = root().dataset.offline;
        alert.hidden = false;
      } finally {
        root().removeAttribute("aria-busy");
      }
    });
  }

  // Fetches a page and shows it. Says whether the site took the request.
  async function load(url, body) {
    typedMeanwhile = new Map();
    const response = await fetch(url, body && { method: "POST", body });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.getElementById("orchestra-designer");
    const address = new URL(response.url);
    if (body && !fresh && !response.redirected) throw new Error(response.statusText);
    if (!fresh || address.pathname !== location.pathname) {
      unsaved = null;
      location.assign(address);
      return false;
    }
    const isElsewhere = address.search !== location.search;
    history[isElsewhere ? "pushState" : "replaceState"](null, "", address);
    swap(fresh, isElsewhere);
    if (!response.ok) unsaved = root().querySelector("form[data-keeps]");
    return response.ok;
  }

  function swap(fresh, isElsewhere) {
    const focused = document.activeElement;
    const scrolled = new Map(all("[data-scrolls]").map((e) => [e.dataset.scrolls, [e.scrollLeft, e.scrollTop]]));
    const opened = new Set(all("details[open]").map((e) => e.dataset.section));
    const heading = document.querySelector("#content > h1");
    if (heading) heading.textContent = fresh.dataset.title;
    const whole = fresh.querySelector("#orchestra-whole");
    if (whole) whole.checked = document.getElementById(whole.id)?.checked;
    root().replaceWith(fresh);
    unsaved = null;
    for (const section of isElsewhere ? [] : all("details[data-section]")) {
      section.open ||= opened.has(section.dataset.section);
    }
    for (const [name, value] of isElsewhere ? [] : typedMeanwhile) {
      const input = all("form[data-keeps] [name]").find((e) => e.name === name);
      if (input) [input.value, unsaved] = [value, input.form];
    }
    for (const element of all("[data-scrolls]")) {
      element.scrollTo(...(scrolled.get(element.dataset.scrolls) ?? [0, 0]));
    }
    showTheChosen();
    const again = !isElsewhere && focused.id && document.getElementById(focused.id);
    const target = root().querySelector("[aria-invalid]") || again || root().querySelector(".orchestra-side");
    target?.focus({ preventScroll: target === again || (!isElsewhere && !target.name) });
    if (target === again && /text/.test(again.type)) again.setSelectionRange(focused.selectionStart, focused.selectionEnd);
  }

  function showTheChosen() {
    const chosen = root().querySelector(".orchestra-diagram .chosen");
    if (!chosen) return;
    const canvas = chosen.closest(".orchestra-canvas");
    const frame = canvas.getBoundingClientRect();
    const box = chosen.getBoundingClientRect();
    const beyond = (start, end, from, to) => Math.min(start - from - 60, 0) || Math.max(end - to + 60, 0);
    canvas.scrollBy(beyond(box.left, box.right, frame.left, frame.right), beyond(box.top, box.bottom, frame.top, frame.bottom));
  }

  function send(form, name, value) {
    const body = new FormData(form);
    if (name) body.set(name, value);
    return load(form.getAttribute("action") || location.href, body);
  }

  const saveFirst = () => !unsaved || send(unsaved);

  document.addEventListener("click", (event) => {
    const link = event.target.closest("#orchestra-designer a[href]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || link.hasAttribute("download")) return;
    const url = new URL(link.getAttribute("href"), location.href);
    const staysHere = url.pathname === location.pathname && !link.hasAttribute("data-leaves");
    event.preventDefault();
    enqueue(async () => (await saveFirst()) && (staysHere ? load(url) : location.assign(url)));
  });

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!root().contains(form) || form.hasAttribute("data-leaves") || form.method !== "post") return;
    event.preventDefault();
    const { name, value } = event.submitter ?? {};
    const page = location.href;
    const place = all("form").indexOf(form);
    // An earlier save may have replaced the form by then. A second click finds another page.
    const present = () => (location.href === page ? all("form")[place] : null);
    enqueue(async () => {
      if (unsaved !== present() && !(await saveFirst())) return;
      if (present()) await send(present(), name, value);
    });
  });

  document.addEventListener("input", ({ target }) => {
    if (!target.form?.hasAttribute("data-keeps")) return;
    unsaved = target.form;
    if (!/checkbox|radio|select|file/.test(target.type)) typedMeanwhile.set(target.name, target.value);
  });

  document.addEventListener("change", ({ target }) => {
    // The arrow keys change a closed list at each step. It is then saved by Enter, or on leaving it.
    if (target.matches("[data-saves]") && !isBrowsingAList) enqueue(saveFirst);
  });

  // Unfold would write a chosen file's name into the nearest text input, whatever that is for.
  document.addEventListener("change", (event) => event.target.matches("#orchestra-designer [type=file]") && event.stopPropagation(), true);

  document.addEventListener("focusout", ({ target }) => {
    if (isBrowsingAList && target.matches("[data-saves]")) enqueue(saveFirst);
    isBrowsingAList = false;
  });

  document.addEventListener("pointerdown", () => (isBrowsingAList = false));

  document.addEventListener("keydown", (event) => {
    if (event.target.matches("select[data-saves]") && event.key !== "Tab") {
      isBrowsingAList = event.key !== "Enter";
      if (!isBrowsingAList) enqueue(saveFirst);
    }
    const isTyping = event.target.matches("textarea, input:not([type=checkbox], [type=radio])");
    if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z" && !isTyping) {
      event.preventDefault();
      document.getElementById(event.shiftKey ? "orchestra-redo" : "orchestra-undo")?.click();
    }
  });

  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
  addEventListener("popstate", () => location.reload());
  showTheChosen();
})();
