// The HTTP API, and who is signed in to it.

export const session = { name: null, role: null, can: [] };

export const may = (action) => session.can.includes(action);

export class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// A double cannot hold every 64-bit integer, and an approver must see the number that will be sent.
function exact(_, value, { source } = {}) {
  return source && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value;
}

export const parseJson = (text) => JSON.parse(text, exact);

async function request(method, path, body, headers) {
  let response, text;
  try {
    response = await fetch(`api${path}`, {
      method,
      headers: { "X-Statebound": "console", ...(body && { "Content-Type": "application/json" }), ...headers },
      body: body && JSON.stringify(body),
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, "the server cannot be reached");
  }
  const value = response.headers.get("Content-Type")?.includes("json") && text ? parseJson(text) : null;
  if (response.ok) return value;
  if (response.status === 401 && session.name) dispatchEvent(new Event("signed-out"));
  throw new ApiError(response.status, value?.detail ?? `the server answered ${response.status}`);
}

/** A path with the parameters that have a value. */
export function withQuery(path, parameters = {}) {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)));
  return query ? `${path}?${query}` : path;
}

export const get = (path, parameters) => request("GET", withQuery(path, parameters));
export const post = (path, body = {}) => request("POST", path, body);
export const runPath = (id) => `/runs/${encodeURIComponent(id)}`;

/** With a token, trades it for a cookie. With none, asks whether there is one already. */
export async function signIn(token) {
  const headers = token && { Authorization: `Bearer ${token.replace(/[^ -~]/g, "?")}` };
  Object.assign(session, await request(token ? "POST" : "GET", "/session", null, headers));
}

export const signOut = () => request("DELETE", "/session");
