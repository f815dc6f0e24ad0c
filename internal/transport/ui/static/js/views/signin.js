import { session } from "../api.js";
import { h } from "../dom.js";

export function signInForm(refused, done) {
  function onsubmit(event) {
    event.preventDefault();
    session.signIn(new FormData(event.target).get("token").trim());
    event.target.reset();
    done();
  }
  return h("form.card.sign-in", { onsubmit },
    h("h1", "Sign in"),
    h("p", "A read token shows everything. An admin token can also change things. It is kept until you close this tab."),
    h("label.field", "Token", h("input", {
      id: "token", name: "token", type: "password", required: true, autocomplete: "current-password",
      pattern: "\\s*[!-~]+\\s*", title: "A token has only ASCII letters, digits and punctuation.",
    })),
    refused && h("p.failure", { role: "alert" }, "That token was not accepted."),
    h("button.primary", { type: "submit" }, "Sign in"));
}
