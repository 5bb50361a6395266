// Keeps a form from a file in step with its answers. The server works out what is shown: this posts
// the answers, and brings the page in line with the one that comes back.
// A panel that htmx brings comes after the page has loaded, and brings this script again.
((start) => (document.readyState === "loading" ? addEventListener("DOMContentLoaded", start) : start()))(() => document.querySelectorAll(".form-file[data-updates]").forEach((root) => {
  const SELECTOR = ".form-file[data-updates]";
  const PAUSE = 300; // Milliseconds without typing.
  const form = root.closest("form");
  if (!form || root.classList.contains("updating-itself")) return; // Each panel loads this script.
  const panelUrl = form.getAttribute("hx-post");

  let timer;
  let edits = 0;
  let queue = Promise.resolve();

  function answers(update) {
    const data = new FormData();
    for (const [name, value] of new FormData(form)) {
      // A condition can read only a file's name, so its content is not sent yet.
      if (!(value instanceof File)) data.append(name, value);
      else if (value.name) data.append(name, new File(["-"], value.name));
    }
    data.set("_update", update);
    return data;
  }

  async function refresh(update) {
    const editsBefore = edits;
    const headers = panelUrl ? { "HX-Request": "true" } : {};
    const response = await fetch(panelUrl ?? location.href, { method: "POST", headers, body: answers(update) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const wanted = [...page.querySelectorAll(SELECTOR)].find((one) => one.closest("form").getAttribute("hx-post") === panelUrl);
    if (!wanted || wanted.querySelector("[data-part=fault]")) throw new Error("No form came back.");
    if (edits !== editsBefore && !update) return; // A newer request is on its way.
    const focused = document.activeElement;
    merge(root, wanted);
    if (!focused.isConnected) document.getElementById(focused.id)?.focus();
    root.classList.add("updating-itself");
  }

  // An input that looks the same is kept, with its caret, its files and its errors.
  function merge(current, wanted) {
    const existing = new Map([...current.children].map((part) => [part.dataset.part, part]));
    const parts = [...wanted.children].map((part) => {
      const old = existing.get(part.dataset.part);
      if (old && "holdsParts" in part.dataset) merge(old, part);
      else if (!old || !looksTheSame(old, part)) return part;
      return old;
    });
    for (const old of [...current.children]) if (!parts.includes(old)) old.remove();
    parts.forEach((part, position) => {
      if (current.children[position] !== part) current.insertBefore(part, current.children[position]);
    });
  }

  function looksTheSame(old, part) {
    return part.dataset.look ? old.dataset.look === part.dataset.look : old.isEqualNode(part);
  }

  // If a request fails, the buttons post the whole page, as they do with no script.
  function ask(update) {
    queue = queue.then(() => refresh(update)).catch(() => root.classList.remove("updating-itself"));
  }

  root.classList.add("updating-itself");
  root.addEventListener("input", () => {
    edits += 1;
    clearTimeout(timer);
    timer = setTimeout(ask, PAUSE, "");
  });
  root.addEventListener("click", (event) => {
    const button = event.target.closest("button[name=_update]");
    if (button && root.classList.contains("updating-itself")) {
      event.preventDefault();
      ask(button.value);
    }
  });
}));
