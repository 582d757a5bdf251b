const part = selector => document.querySelector(selector);
const percent = share => `${Math.round(100 * share)}%`;
const rounded = number => String(Number(number.toPrecision(4)));
const amount = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const button = (text, onclick, className = "") => make("button", { type: "button", onclick, className }, text);

function table(header, rows) {
  const line = (tag, cells) => make("tr", {}, ...cells.map(cell => make(tag, {}, cell)));
  return make("table", {}, make("thead", {}, line("th", header)), make("tbody", {}, ...rows.map(row => line("td", row))));
}

/** `kind` is the server's word for the cause, or offline. */
class Refusal extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

/** Sends a form, or anything else as JSON. */
async function post(path, fields = {}) {
  const isForm = fields instanceof FormData;
  const headers = isForm ? {} : { "Content-Type": "application/json" };
  const token = part("#token").value.trim();
  if (token) headers.Authorization = `Bearer ${token.replace(/[^!-~]/g, "?")}`;
  let response, answer;
  try {
    response = await fetch(path, { method: "POST", headers, body: isForm ? fields : JSON.stringify(fields) });
    answer = await response.json();
  } catch {
    throw new Refusal("offline", "Wavesmith did not answer. Check that it is still running.");
  }
  if (response.status === 401) {
    part("#token-field").hidden = false;
    throw new Refusal("token", "Type the access token at the top of the page.");
  }
  if (!response.ok) throw new Refusal(answer.kind, answer.error);
  return answer;
}
