// The viewer: signing in, and the layout of the page.
//
// All that comes from the store is drawn as text nodes. The page's content security policy forbids every way of
// parsing markup and every request to another site, so a mistake here fails, and leaks nothing.

import { useAddress } from "./address.js";
import { access, ask, Failure, isSendable, token } from "./api.js";
import { Alert } from "./controls.js";
import { Conversation } from "./conversation.js";
import { Finder } from "./sidebar.js";
import { h, render, useLayoutEffect, useState } from "./vendor/libraries.js";
import { Verify } from "./verify.js";

const icon = () => h("img", { src: "viewer/icon.svg", alt: "", width: 20, height: 20 });

function Viewer() {
  const [needsToken, setNeedsToken] = useState(false);
  function signOut() {
    token.forget();
    setNeedsToken(true);
  }
  useLayoutEffect(() => access.addEventListener("unauthorized", signOut), []);
  return needsToken ? h(SignIn, { onDone: () => setNeedsToken(false) }) : h(Page, { onSignOut: signOut });
}

/** @param {{onDone: () => void}} props */
function SignIn({ onDone }) {
  const [failure, setFailure] = useState(/** @type {Error | undefined} */ (undefined));
  useLayoutEffect(() => document.getElementById("token")?.focus(), []);

  /** @param {SubmitEvent} event */
  async function onSubmit(event) {
    event.preventDefault();
    const typed = String(new FormData(/** @type {HTMLFormElement} */ (event.currentTarget)).get("token")).trim();
    const wrong = new Error("That is not this server's token.");
    if (!isSendable(typed)) return setFailure(wrong);
    token.set(typed);
    try {
      await ask("standing", { conversationId: "any" });
      onDone();
    } catch (error) {
      token.forget();
      setFailure(error instanceof Failure && error.code !== "unauthorized" ? error : wrong);
    }
  }

  return h(
    "form",
    { id: "sign-in", class: "notice", onSubmit },
    h("h1", { class: "brand" }, icon(), "chatledger"),
    h("label", { for: "token" }, "This server needs its token."),
    h("input", { id: "token", name: "token", type: "password", autocomplete: "current-password", required: true }),
    h(Alert, { failure }),
    h("button", null, "Sign in"),
  );
}

/** @param {{onSignOut: () => void}} props */
function Page({ onSignOut }) {
  const address = useAddress();
  const [isVerifying, setVerifying] = useState(false);
  const { id } = address;
  const keys = { "/": "search", "j k": "messages", e: "evidence", c: "context" };
  return h(
    "div",
    { id: "page", class: id ? "reading" : "" },
    h(
      "nav",
      { "aria-label": "Conversations" },
      h(
        "header",
        null,
        h("a", { class: "brand", href: "#" }, icon(), "chatledger"),
        h("button", { type: "button", onClick: () => setVerifying(true) }, "Verify"),
        token.get() && h("button", { type: "button", onClick: onSignOut }, "Sign out"),
      ),
      h(Finder, { address }),
      h(
        "footer",
        null,
        Object.entries(keys).map(([key, use]) => h("span", null, h("kbd", null, key), use)),
      ),
    ),
    id ? h(Conversation, { key: id, id, address }) : h(Welcome, null),
    isVerifying && h(Verify, { onClose: () => setVerifying(false) }),
  );
}

function Welcome() {
  const about = "Its messages appear here as they are written, each with the events that it was made from.";
  return h("main", null, h("div", { class: "notice" }, h("h2", null, "Choose a conversation"), h("p", null, about)));
}

render(h(Viewer, null), document.body);
