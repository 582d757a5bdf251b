let health = null;
let halfPair = null;
let recorder = null;
let recordings = 0;
let pending = Promise.resolve();

const chosenMode = () => part("#modes :checked").value;

/** One request at a time, so that a folder of files does not fill the server's queue. */
function inTurn(action) {
  pending = pending.then(action).catch(error => complain(error.message));
}

function complain(text) {
  part("#problem").textContent = text;
  part("#problem").hidden = !text;
}

function take(files) {
  if (!files.length || !health) return;
  complain("");
  const operation = chosenMode();
  if (operation === "enrol") askForName(new Card(operation, files));
  else if (operation === "verify") files.forEach(pair);
  else for (const file of files) new Card(operation, [file]).ask();
}

function pair(file) {
  if (halfPair?.root.isConnected) {
    halfPair.add([file]);
    halfPair.ask();
    halfPair = null;
    return;
  }
  const card = halfPair = new Card("verify", [file]);
  card.say("Now give the second recording");
  inTurn(() => card.files.length === 1 && card.showSounds());
}

async function record() {
  if (recorder) return recorder.stop();
  let stream;
  try {
    // The browser's own filters would change a voice, and remove other sounds.
    stream = await navigator.mediaDevices.getUserMedia({ audio: { noiseSuppression: false, echoCancellation: false } });
  } catch {
    return complain(isSecureContext ? "No microphone can be used. Check that this page is allowed one." : "A browser records only on its own computer, or over HTTPS.");
  }
  recorder = new MediaRecorder(stream);
  recorder.ondataavailable = ({ data }) => {
    stream.getTracks().forEach(track => track.stop());
    recorder = null;
    part("#record").textContent = "Record";
    take([new File([data], `Recording ${++recordings}`, { type: data.type })]);
  };
  recorder.start();
  part("#record").textContent = "Stop";
}

function showPrompt() {
  halfPair?.close();
  halfPair = null;
  part("#prompt").textContent = MODES[chosenMode()].prompt ?? "Drop recordings here.";
}

async function start() {
  health = await (await fetch("health")).json();
  const { megabytes, seconds } = health.limits;
  part("#about").textContent = `Audio or video, up to ${megabytes} MB and ${duration(seconds)} at a time. The server keeps no recordings.`;
  part("#token-field").hidden = !health.needs_token;
  const offered = Object.keys(MODES).filter(name => health.operations.includes(name));
  part("#modes").append(...offered.map((value, number) =>
    make("label", {}, make("input", { type: "radio", name: "mode", value, checked: !number, onchange: showPrompt }), MODES[value].title)));
  part("#modes").hidden = offered.length < 2;
  showPrompt();
  if (!health.needs_token) await showPeople();
}

part("#token").onchange = showPeople;
part("#record").onclick = record;
part("#choose").onclick = () => part("#file").click();
part("#file").onchange = ({ target }) => { take([...target.files]); target.value = ""; };
document.ondragover = event => { event.preventDefault(); part("#drop").className = "over"; };
document.ondragleave = () => { part("#drop").className = ""; };
document.ondrop = event => { event.preventDefault(); part("#drop").className = ""; take([...event.dataTransfer.files]); };
start();
