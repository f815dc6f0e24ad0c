import { h, patch } from "../dom.js";
import { renderFailure } from "./widgets.js";

// ask shows a modal form. Confirming runs act with its FormData; a failure is shown in the form, which stays open.
// Cancelling after act has started runs undo once act has ended. Without undo, a pending act cannot be cancelled.
export function ask({ title, content, confirm, danger = false, act, undo = undefined, done }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-label", title);
  addEventListener("hashchange", () => dialog.close(), { once: true });

  let busy = false, completed = false, attempt;
  dialog.oncancel = (event) => busy && !undo && event.preventDefault();
  dialog.onclose = async () => {
    dialog.remove();
    if (completed || !attempt || !undo) return;
    await Promise.allSettled([attempt]);
    await undo();
    done();
  };

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    attempt = act(new FormData(event.target));
    draw();
    try {
      await attempt;
      completed = dialog.open;
      dialog.close();
      done();
    } catch (error) {
      busy = false;
      draw(error);
    }
  }

  const draw = (error) => patch(dialog, h("form", { onsubmit, "aria-busy": busy && "true" },
    h("h2", title),
    content,
    h("div", { role: "alert", hidden: !error }, error && renderFailure(error)),
    h("div.buttons",
      h("button", { type: "button", disabled: busy && !undo, onclick: () => dialog.close() }, "Cancel"),
      h("button", { type: "submit", class: danger ? "danger" : "primary" }, busy ? `${confirm}…` : confirm))));
  draw();
  dialog.showModal();
}
