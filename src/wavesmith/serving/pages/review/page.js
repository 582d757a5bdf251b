// The row under review. Nothing is shown as decided before the server has said that it is on disk.

const LISTED_BEFORE = 3;
const LISTED = 10;
const SOUNDS_KEPT = 12;
const HEARD_AROUND = 0.08;
const FILTERS = ["#shown", "#only", "#order"];

let summary = null;
let queue = [];
let place = 0;
let row = null;
let isMoving = false;
let editing = null;
let pending = Promise.resolve();
const sounds = new Map();
// A reload keeps the place, the filters and what can be undone. Each tab has its own.
const remembered = JSON.parse(sessionStorage.getItem("review")) ?? { undo: [] };

const viewer = new Viewer(part("#viewer"), {
  onEdit: span => editing === "add" || change("move", { ...span }, "Saved the new edges."),
  onDraw: span => summary.has_times ? openEditor("add", span) : showFocus(),
  onMark: mark => queue.includes(mark.index) && mark.index !== row.index ? goTo(queue.indexOf(mark.index)) : viewer.play(mark.start, mark.end),
});

const chosenLabel = () => part("#only").value || null;
const isSpeech = () => ["turns", "names"].includes(summary.kind);

function remember(values) {
  sessionStorage.setItem("review", JSON.stringify(Object.assign(remembered, values)));
}

function say(text, isProblem = false) {
  part("#status").textContent = text;
  part("#status").className = isProblem ? "problem" : "";
}

/** Actions take turns, so that each sees the row as the one before it left it. */
function inTurn(action) {
  pending = pending.then(action).catch(async error => {
    if (error.kind === "conflict") await refresh().catch(() => {});
    say(error.message, true);
  });
  return pending;
}

/** While the next row is on its way, a key would decide on something that nobody has heard, so it is passed over. */
function moving(action) {
  if (isMoving) return;
  isMoving = true;
  document.body.ariaBusy = "true";
  inTurn(action).finally(() => { isMoving = false; document.body.ariaBusy = "false"; });
}

async function loadSummary() {
  summary = await post("summary");
  showSummary();
  showSampleState();
}

async function refresh() {
  const count = summary?.rows;
  await loadSummary();
  if (summary.table !== remembered.table) {
    remember({ undo: [] });
    for (const id of FILTERS) part(id).selectedIndex = 0;
    return openQueue();
  }
  if (summary.rows !== count) return openQueue(row?.index, false);
  await showRow(false);
}

async function openQueue(index, plays = true) {
  const answer = await post("queue", { shown: part("#shown").value, label: chosenLabel(), order: part("#order").value });
  queue = answer.indices;
  place = queue.includes(index) ? queue.indexOf(index) : answer.first_open;
  remember({ table: summary.table, filters: FILTERS.map(id => part(id).value) });
  await loadSummary();
  await showRow(plays);
}

function goTo(wanted) {
  if (wanted < 0 || wanted >= queue.length) return;
  moving(() => { place = wanted; say(""); return showRow(); });
}

function soundOf({ index, version, sound }) {
  if (!sounds.has(sound)) {
    const asked = post("excerpt", { index, version });
    asked.catch(() => sounds.delete(sound));
    sounds.set(sound, asked);
    if (sounds.size > SOUNDS_KEPT) sounds.delete(sounds.keys().next().value);
  }
  return sounds.get(sound);
}

/** `isNew` is false where the same row is shown again: its picture stays, and nothing is played. */
async function showRow(isNew = true) {
  const first = Math.max(0, Math.min(place - LISTED_BEFORE, queue.length - LISTED));
  const listed = await post("rows", { indices: queue.slice(first, first + LISTED) });
  const before = row;
  row = listed[place - first] ?? null;
  showList(listed, first);
  showHeading();
  if (!row) return viewer.audio.pause();
  remember({ index: row.index });
  if (isNew || before?.index !== row.index || before.sound !== row.sound || part("#viewer").hidden) {
    closeEditor();
    await showSound(soundOf(row));
    if (isNew) hear();
    if (listed[place - first + 1]) soundOf(listed[place - first + 1]);
  }
  if (!editing) showFocus();
  await showNeighbours();
}

async function showSound(asked) {
  viewer.audio.pause();
  const slow = setTimeout(() => part("#viewer").classList.add("stale"), 150);
  try {
    const sound = await asked;
    part("#viewer").hidden = false;
    viewer.show({ ...sound, lanes: viewer.lanes.map(lane => ({ ...lane, marks: [] })) });
    showFocus();
  } catch (error) {
    part("#viewer").hidden = true;
    part("#unheard").textContent = `This row cannot be played. ${error.message}`;
  } finally {
    clearTimeout(slow);
    part("#viewer").classList.remove("stale");
    part("#unheard").hidden = !part("#viewer").hidden;
  }
}

function showFocus() {
  const { view } = viewer;
  if (view) viewer.setFocus(row.start !== null && row.start < view.end && row.end > view.start ? row : null, true);
}

async function showNeighbours() {
  if (!summary.has_times || part("#viewer").hidden) return;
  const near = await post("near", { index: row.index, start: viewer.view.start, end: viewer.view.end });
  const marks = near.map(own => ({
    ...own,
    colour: Math.max(0, summary.labels.indexOf(own.label)),
    look: `${own.index === row.index ? "current" : ""} ${own.verdict === "no" ? "faint" : ""}`,
  }));
  viewer.setLanes([{ name: "", marks }]);
}

function hear() {
  if (part("#viewer").hidden) return;
  if (!viewer.focus) return viewer.play();
  const around = HEARD_AROUND / viewer.view.slowing;
  viewer.play(viewer.focus.start - around, viewer.focus.end + around);
}

function questionOf({ label }) {
  if (summary.kind === "anomalies") return ["Is this anomalous?"];
  if (label) return [summary.kind === "values" ? "Is the value " : "Is this ", make("q", {}, label), "?"];
  if (isSpeech()) return ["Is this someone who is not enrolled?"];
  return [summary.kind === "classes" ? "Is this none of the classes?" : "Is this what you are looking for?"];
}

function showHeading() {
  for (const id of ["#verdicts", "#tools"]) part(id).hidden = !row;
  part("#undo").disabled = !remembered.undo.length;
  part("#verdict").textContent = row?.verdict ? `Marked ${row.verdict}` : "";
  part("#verdict").className = row?.verdict ?? "";
  if (!row) {
    part("#question").textContent = "No rows to show";
    part("#facts").textContent = part("#shown").value === "sample" ? "Draw a sample below." : "";
    part("#viewer").hidden = part("#unheard").hidden = true;
    return;
  }
  part("#question").replaceChildren(...questionOf(row));
  const decimals = row.end - row.start < 0.05 ? 3 : 2;
  part("#facts").textContent = [
    row.path,
    row.start !== null && `${clock(row.start, decimals)} to ${clock(row.end, decimals)}`,
    row.score !== null && `score ${rounded(row.score)}`,
    row.nearest && row.nearest !== row.label && `nearest class: ${row.nearest}`,
    row.anomalous && `the model says ${/^(true|yes|1)$/i.test(row.anomalous) ? "anomalous" : "normal"}`,
    row.was && `was ${row.was}`,
    row.is_added && "added in this review",
  ].filter(Boolean).join(" · ");
}

function showList(listed, first) {
  const hadFocus = part("#list").contains(document.activeElement);
  part("#list").replaceChildren(...listed.map((own, offset) => {
    const file = own.path.split(/[/\\]/).at(-1);
    const time = own.start === null ? "" : clock(own.start);
    return make("button", { type: "button", ariaCurrent: first + offset === place ? "true" : null, onclick: () => goTo(first + offset) },
      make("span", {}, own.label || time || file),
      make("span", { className: `mark ${own.verdict ?? ""}` }, own.verdict ?? ""),
      make("span", { className: "quiet" }, own.label ? `${time} ${file}` : time && file),
      make("span", { className: "quiet" }, own.score === null ? "" : rounded(own.score)));
  }));
  if (hadFocus) part("#list [aria-current]")?.focus();
  if (document.activeElement !== part("#place")) part("#place").value = queue.length && place + 1;
  part("#place").max = queue.length;
  part("#count").textContent = queue.length.toLocaleString("en");
}

async function save(path, fields) {
  let answer;
  try {
    answer = await post(path, { index: row.index, version: row.version, ...fields });
  } catch (error) {
    if (!editing) showFocus();
    throw new Refusal(error.kind, `Not saved. ${error.message}`);
  }
  remember({ undo: [...remembered.undo.slice(-199), { change: answer.change, index: row.index }] });
  if (answer.row.index === row.index) row = answer.row;
  return answer;
}

/** A change that stays on this row. */
function change(path, fields, words) {
  if (isMoving) return;
  inTurn(async () => {
    const answer = await save(path, fields);
    closeEditor();
    say(typeof words === "function" ? words(answer) : words);
    await refresh();
  });
}

/** A change that goes on to the next row. */
function decide(path, fields, words) {
  moving(async () => {
    await save(path, fields);
    const isLast = place === queue.length - 1;
    say(`Saved row ${(place + 1).toLocaleString("en")}: ${words}.${isLast ? " That was the last row." : ""}`);
    closeEditor();
    place += !isLast;
    await Promise.all([loadSummary(), showRow(!isLast)]);
  });
}

function undo() {
  if (!remembered.undo.length) return;
  moving(async () => {
    const { change: name, index } = remembered.undo.at(-1);
    try {
      await post("undo", { change: name });
    } catch (error) {
      if (error.kind === "conflict") remember({ undo: remembered.undo.slice(0, -1) });
      throw error;
    }
    remember({ undo: remembered.undo.slice(0, -1) });
    say("Undone.");
    await openQueue(index);
  });
}

function openEditor(kind, span) {
  if (kind === "add") {
    if (part("#viewer").hidden) return;
    const length = Math.min(row.end - row.start, viewer.length / 4);
    const start = Math.min(viewer.now, viewer.view.end - length);
    viewer.setFocus(span ?? { start, end: start + length }, true);
    say("Drag the blue edges round the missed event, or reach them with Shift+Tab and use the arrow keys.");
  }
  editing = kind;
  const label = () => part("#label").value;
  const renamed = answer => `Saved: ${amount(answer.changed, "row")} now named ${answer.row.label}.`;
  const actions = kind === "add"
    ? { Add: () => change("add", { ...viewer.focus, label: label() }, "Saved the missed event.") }
    : { [summary.kind === "turns" ? "This turn" : "Save"]: () => decide("relabel", { label: label() }, label() || "no label") };
  if (kind === "relabel" && summary.kind === "turns" && row.label) {
    actions[`All of ${row.label} in this recording`] = () => change("rename", { label: label() }, renamed);
    actions["In all recordings"] = () => change("rename", { label: label(), everywhere: true }, renamed);
    say("To merge two speakers, give one the other's name.");
  }
  if (kind === "relabel" && summary.kind === "hits") say("Name it only if it is another sound than the one you are looking for.");
  const buttons = Object.entries(actions).map(([text, action], number) => button(text, action, number ? "" : "primary"));
  part("#editor-buttons").replaceChildren(...buttons, button("Cancel", cancel));
  part("#editor-title").textContent = kind === "add" ? "A missed event:" : "It is really";
  part("#editor").hidden = false;
  part("#label").value = kind === "add" ? row.label : "";
  part("#label").focus({ preventScroll: true });
  part("#label").select();
}

function closeEditor() {
  if (part("#editor").contains(document.activeElement)) document.activeElement.blur();
  editing = null;
  part("#editor").hidden = true;
}

function cancel() {
  closeEditor();
  showFocus();
  say("");
}

/** Moves the window by `shift` of its length, and makes it `scale` times as long. */
function look(shift, scale) {
  inTurn(async () => {
    if (part("#viewer").hidden) return;
    const { start, end, seconds, slowing } = viewer.view;
    const length = Math.min((end - start) * scale, 30 / slowing);
    const from = Math.max(0, Math.min((start + end - length) / 2 + shift * length, (seconds || Infinity) - length));
    const sound = await post("excerpt", { index: row.index, version: row.version, window: [from, from + length] });
    closeEditor();
    await showSound(sound);
    await showNeighbours();
  });
}

const judge = verdict => () => editing || decide("decide", { verdict }, verdict);
const KEYS = {
  y: judge("yes"),
  n: judge("no"),
  u: judge("unsure"),
  z: undo,
  l: () => part("#relabel").hidden || isMoving || openEditor("relabel"),
  a: () => part("#add").hidden || isMoving || openEditor("add"),
  " ": () => viewer.audio.paused ? hear() : viewer.audio.pause(),
  ArrowLeft: () => goTo(place - 1),
  ArrowRight: () => goTo(place + 1),
  "[": () => look(-0.75, 1),
  "]": () => look(0.75, 1),
  w: () => look(0, 2.5),
  Escape: cancel,
};

viewer.controls.lastChild.before(make("span", { className: "row" }, ...[["Earlier", "["], ["Wider", "w"], ["Later", "]"]].map(([text, key]) =>
  make("button", { type: "button", onclick: KEYS[key] }, `${text} `, make("kbd", {}, key.toUpperCase())))));
for (const element of document.querySelectorAll("[data-key]")) element.onclick = KEYS[element.dataset.key];

document.onkeydown = event => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isTyped = event.target.matches("input:not([type=range])") && key !== "Escape";
  const isTheirs = event.target.matches("input, select") && (key.startsWith("Arrow") || key === " ");
  const isShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  if (!row || !Object.hasOwn(KEYS, key) || isTyped || isTheirs || isShortcut) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("Arrow")) KEYS[key]();
};
// Firefox would also press the button that has the focus.
document.onkeyup = event => { if (event.key === " " && event.target.matches("button")) event.preventDefault(); };
part("#editor").onsubmit = event => { event.preventDefault(); part("#editor-buttons button").click(); };
part("#jump").onsubmit = event => { event.preventDefault(); goTo(part("#place").value - 1); part("#place").blur(); };
for (const id of FILTERS) part(id).onchange = () => inTurn(() => openQueue());
part("#token").onchange = start;
addEventListener("focus", () => summary && inTurn(refresh));

function start() {
  moving(async () => {
    await loadSummary();
    const isSame = remembered.table === summary.table;
    if (isSame) FILTERS.forEach((id, number) => { part(id).value = remembered.filters[number]; });
    else remember({ undo: [] });
    say("");
    await openQueue(isSame ? remembered.index : undefined);
  });
}
start();
