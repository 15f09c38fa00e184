// Calls to the service that served this page.

const TOKEN = "wayside-token";
const PATIENCE_MS = 10000;

/** `status` is the HTTP status, or 0 when no whole answer came. */
export class Failure extends Error {
  constructor(status) {
    super(`HTTP status ${status}`);
    this.status = status;
  }
}

export const token = () => sessionStorage.getItem(TOKEN);
export const keepToken = (value) => sessionStorage.setItem(TOKEN, value);

/** `form` names the method of `Response` that reads the body. */
export async function get(path, query = {}, form = "json") {
  const unanswered = () => Promise.reject(new Failure(0));
  const response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, {
    headers: token() ? { Authorization: `Bearer ${token()}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(unanswered);
  if (!response.ok) throw new Failure(response.status);
  return response[form]().catch(unanswered);
}
