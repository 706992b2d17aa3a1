// Sign in, then show the page that the address names.

import { get, token } from "./api.js";
import { fill, h } from "./dom.js";
import { healthPage } from "./health.js";
import { Poller } from "./poll.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { spendPage } from "./spend.js";
import { button, field, form, notice } from "./widgets.js";

const [main, nav, account, trouble] = ["main", "nav", "#account", "#trouble"].map((selector) =>
  document.querySelector(selector),
);
let user = null;
let poller = null;

function pageAt(section, runId, context) {
  if (section === "spend") return spendPage(context);
  if (section === "health") return healthPage();
  return runId ? runPage(runId, context) : runsPage(context);
}

function route() {
  if (!user) return;
  const [path, query] = location.hash.split("?");
  const [, section = "runs", runId] = path.split("/");
  const choices = new URLSearchParams(query);

  /** Keep a choice in the address, so that a link or a reload comes back to it. */
  function remember(name, value) {
    if (value) choices.set(name, value);
    else choices.delete(name);
    history.replaceState(null, "", `${path || "#/runs"}${choices.size ? "?" : ""}${choices}`);
  }

  const page = pageAt(section, runId, { user, choices, remember, refresh: () => poller.refresh() });
  for (const link of nav.children) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  open(page.element).focus({ preventScroll: true });
  poller = new Poller(page, report);
  poller.refresh();
}

function open(content) {
  poller?.stop();
  document.querySelector("dialog")?.close();
  trouble.hidden = true;
  nav.hidden = account.hidden = !user;
  return fill(main, content);
}

function report(error) {
  if (error?.status === 401) return signOut(error.message);
  trouble.hidden = !error;
  const outlook = error?.mayPass ? ". What is shown may be out of date; trying again." : "";
  trouble.textContent = error ? error.message + outlook : "";
}

async function enter() {
  user = await get("v1/me");
  fill(
    account,
    h("span", { class: "muted" }, user.name),
    button("Sign out", () => signOut()),
  );
  route();
}

function signOut(reason) {
  token.forget();
  user = null;
  const input = h("input", {
    name: "typed",
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: "[ -~]+",
  });
  const advice = "Use your own token, or the admin's. It is kept until this tab closes.";
  const content = [
    h("h1", {}, "Sign in"),
    notice("bad", reason),
    field("Token", input),
    h("p", { class: "muted" }, advice),
  ];
  const signIn = form(content, h("button", { class: "primary" }, "Sign in"), async ({ typed }) => {
    token.set(typed.trim());
    await enter().catch((error) => {
      token.forget();
      throw error;
    });
  });
  open(h("div", { class: "card sign-in" }, signIn));
  input.focus();
}

addEventListener("hashchange", route);
if (token.get()) enter().catch((error) => signOut(error.message));
else signOut();
