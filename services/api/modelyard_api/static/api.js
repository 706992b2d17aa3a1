// The HTTP operations, called with the token of whoever signed in.

const TOKEN = "modelyard-token";

// Not a cookie: a browser sends those for other sites' pages too, and to other ports of this host.
export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

export class ApiError extends Error {
  /** `status` is 0 if there was no reply. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get mayPass() {
    return this.status === 0 || this.status >= 500;
  }
}

export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== "");
  return send(`${path}?${new URLSearchParams(given)}`, {});
}

export function post(path, body = {}) {
  return send(path, { method: "POST", body: JSON.stringify(body) });
}

export function runPath(runId) {
  return `v1/runs/${encodeURIComponent(runId)}`;
}

async function send(path, options) {
  const headers = { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" };
  const signal = AbortSignal.timeout(60_000);
  const reply = await fetch(path, { ...options, headers, signal, cache: "no-store" }).catch(() => {
    throw new ApiError(0, "the server cannot be reached");
  });
  const body = await reply.json().catch(() => null);
  if (reply.ok && body) return body;
  throw new ApiError(reply.status, body?.error?.message ?? `the server answered ${reply.status}`);
}
