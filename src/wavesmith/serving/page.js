"use strict";
const part = selector => document.querySelector(selector);
const percent = share => `${(100 * share).toFixed(1)}%`;
const rounded = number => String(Number(number.toPrecision(5)));
const times = ({ start, end }) => [`${start.toFixed(2)} s`, `${end.toFixed(2)} s`];
const MOST_ROWS = 500;

// For each operation, its answer as a headline and the rows of a table.
const views = {
  classify: answer => [
    `${answer.label || "No label"} (${percent(answer.confidence)})`,
    Object.entries(answer.probabilities).sort((a, b) => b[1] - a[1]).map(([label, share]) => [label, percent(share)]),
  ],
  detect: answer => [`${answer.events.length} events`, answer.events.map(e => [...times(e), e.label, percent(e.confidence)])],
  diarize: answer => [`${answer.speakers.length} speakers`, answer.turns.map(turn => [...times(turn), turn.speaker])],
  verify: answer => [
    answer.same === null ? "Cannot tell" : answer.same ? "The same person" : "Different people",
    [["score", answer.score.toFixed(3)], ["probability", answer.probability === null ? "unknown" : percent(answer.probability)]],
  ],
  identify: answer => [answer.name ?? "Someone unknown", [["score", answer.score.toFixed(3)]]],
  enrol: answer => [`${answer.added} clips added`, [["people", answer.people], ["clips", answer.clips]]],
  embed: answer => [`A vector of ${answer.embedding.length} numbers`, []],
  features: answer => [`${answer.features.length} frames`, []],
  predict: answer => {
    if ("anomalous" in answer) return [answer.anomalous ? "Anomalous" : "Normal", [["score", rounded(answer.score)]]];
    if ("outputs" in answer) return [answer.outputs.map(rounded).join(", "), []];
    return [rounded(answer.value), [["90% prediction interval", `${rounded(answer.low)} to ${rounded(answer.high)}`]]];
  },
};

let held = [];
let recorder = null;

function show(headline, problems = [], rows = [], answer = null) {
  part("#headline").textContent = headline;
  const cut = rows.length > MOST_ROWS ? [`The table shows the first ${MOST_ROWS}.`] : [];
  part("#problems").textContent = [...problems, ...cut].join("\n");
  part("table").replaceChildren();
  for (const cells of rows.slice(0, MOST_ROWS)) {
    const row = part("table").insertRow();
    for (const cell of cells) row.insertCell().textContent = cell;
  }
  part("details").hidden = answer === null;
  part("pre").textContent = JSON.stringify(answer);
}

function prompt() {
  const operation = part("#operation").value;
  const wanted = operation !== "verify" ? "a recording" : held.length ? "the second recording" : "two recordings";
  part("#prompt").textContent = `Drop ${wanted} here.`;
  part("#name-field").hidden = operation !== "enrol";
}

async function take(files) {
  if (!files.length) return;
  const operation = part("#operation").value;
  const player = part("audio");
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(files[0]);
  player.hidden = false;
  held.push(...files);
  if (operation === "verify" && held.length < 2) return prompt();
  const body = new FormData();
  for (const file of held.splice(0)) body.append("file", file);
  if (operation === "enrol") body.append("name", part("#name").value);
  prompt();
  show("Listening…");
  try {
    const token = part("#token").value;
    const response = await fetch(operation, { method: "POST", body, headers: token ? { Authorization: `Bearer ${token}` } : {} });
    const answer = await response.json();
    if (!response.ok) return show("That did not work", [answer.error]);
    const [headline, rows] = views[operation](answer);
    show(headline, answer.warnings, rows, answer);
  } catch (error) {
    show("The server did not answer", [error.message]);
  }
}

async function record() {
  if (recorder) return recorder.stop();
  if (!navigator.mediaDevices) return show("No microphone", ["A browser records only on localhost, or over HTTPS."]);
  let stream;
  try {
    // The browser's own filters would change a voice, and remove other sounds.
    stream = await navigator.mediaDevices.getUserMedia({ audio: { noiseSuppression: false, echoCancellation: false } });
  } catch (error) {
    return show("No microphone", [error.message]);
  }
  recorder = new MediaRecorder(stream);
  recorder.ondataavailable = ({ data }) => {
    stream.getTracks().forEach(track => track.stop());
    recorder = null;
    part("#record").textContent = "Record";
    take([new File([data], "recording", { type: data.type })]);
  };
  recorder.start();
  part("#record").textContent = "Stop";
}

async function start() {
  const health = await (await fetch("health")).json();
  const { megabytes, seconds } = health.limits;
  part("#about").textContent = `Serving a ${health.task} model. It takes up to ${megabytes} MB and ${seconds} s, and keeps no audio.`;
  part("#token-field").hidden = !health.needs_token;
  part("#operation").append(...health.operations.map(name => new Option(name)));
  prompt();
}

part("form").onsubmit = event => event.preventDefault();
part("#operation").onchange = () => { held = []; prompt(); };
part("#record").onclick = record;
part("#file").onchange = ({ target }) => { take([...target.files]); target.value = ""; };
document.ondragover = event => { event.preventDefault(); part("#drop").className = "over"; };
document.ondragleave = () => { part("#drop").className = ""; };
document.ondrop = event => { event.preventDefault(); part("#drop").className = ""; take([...event.dataTransfer.files]); };
start();
