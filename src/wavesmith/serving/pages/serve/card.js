const ROWS_AT_ONCE = 200;
const CLASSES_LISTED = 10;
const HEADINGS = { start: "Start", end: "End", speaker: "Speaker", label: "Label", confidence: "Confidence" };

/** One question and its answer. It keeps its own files, so no answer can appear under another's name or player. */
class Card {
  constructor(operation, files) {
    Object.assign(this, { operation, files: [], fields: {}, viewers: [], lanes: [] });
    this.title = make("h2");
    [this.headline, this.sentence] = ["headline", "sentence"].map(className => make("p", { className }));
    [this.warnings, this.sounds, this.details] = ["warnings", "sounds", "details"].map(className => make("div", { className }));
    this.actions = make("div", { className: "row" });
    const top = make("div", { className: "row top" }, make("div", { ariaLive: "polite" }, this.title, this.headline, this.sentence), button("Close", () => this.close()));
    this.root = make("article", { className: "card answer" }, top, this.warnings, this.sounds, this.details, this.actions);
    part("#answers").prepend(this.root);
    this.add(files);
  }

  get names() { return this.files.map(file => file.name); }

  add(files) {
    this.files.push(...files);
    this.title.textContent = this.names.join(this.files.length === 2 ? " and " : ", ");
  }

  close() {
    for (const viewer of this.viewers) viewer?.audio.pause();
    this.root.remove();
  }

  say(headline, sentence = "", warnings = [], actions = []) {
    this.headline.textContent = headline;
    this.sentence.textContent = sentence;
    this.warnings.replaceChildren(...warnings.map(text => make("p", { className: "warning" }, text)));
    this.actions.replaceChildren(...actions);
  }

  /** Asks the server in its turn, and hands the answer to `show`. */
  ask(fields = {}, show = answer => this.showAnswer(answer)) {
    this.fields = fields;
    this.say("Waiting…");
    inTurn(async () => {
      if (!this.root.isConnected) return;
      this.say("Listening…");
      try {
        show(await post(this.operation, formOf(this.files, fields)));
      } catch (error) {
        this.showFailure(error, more => this.ask({ ...fields, ...more }, show));
      }
      await this.showSounds();
    });
  }

  showFailure(error, again) {
    let sentence = explained(error, this.names);
    let actions = [];
    if (error.kind === "several_voices" && asksForChannel(error.message)) {
      actions = ["left", "right"].map((side, channel) => button(`Use the ${side} channel`, () => again({ channel })));
    } else if (error.kind === "several_voices") {
      actions = [button("It is one person", () => again({ one_voice: true }))];
    } else if (error.message.includes("`rate`") && !this.fields.rate) {
      const rate = make("input", { type: "number", min: 50, step: "any", required: true });
      const onsubmit = event => { event.preventDefault(); again({ rate: rate.value }); };
      sentence = "This file does not say how many samples it has a second.";
      actions = [make("form", { className: "row", onsubmit }, make("label", {}, "Samples a second ", rate), make("button", {}, "Go on"))];
    } else if (["busy", "offline", "token"].includes(error.kind)) {
      actions = [button("Try again", () => again({}))];
    } else if (error.kind === "request" && people?.length < 2 && ["identify", "diarize"].includes(this.operation)) {
      sentence = "Enrol at least two people first, so that the server can tell how alike different voices are.";
    }
    this.say(this.operation === "enrol" ? "Not enrolled" : "No answer", sentence, [], actions);
  }

  showAnswer(answer) {
    const { headline, sentence, records, columns, marks, lanes, shares } = MODES[this.operation].read(answer);
    const stem = this.names[0].replace(/\.[^.]*$/, "");
    const actions = [button("Download CSV", () => download(`${stem}.csv`, csvOf(this.names, records, columns)))];
    if (marks?.length) {
      const lines = marks.map(({ start, end, label }) => `${start.toFixed(6)}\t${end.toFixed(6)}\t${label.replace(/\s+/g, " ")}\n`);
      actions.push(button("Download Audacity labels", () => download(`${stem}.txt`, lines.join(""))));
      const labels = lanes ?? [...new Set(marks.map(mark => mark.label))].sort();
      const coloured = marks.map(mark => ({ ...mark, colour: labels.indexOf(mark.label) }));
      this.lanes = lanes?.map(name => ({ name, marks: coloured.filter(mark => mark.label === name) })) ?? [{ name: "", marks: coloured }];
      this.viewers[0]?.setLanes(this.lanes);
      this.showMarks(marks, columns);
    }
    if (shares?.length) this.showShares(shares.slice(0, CLASSES_LISTED));
    this.say(headline, sentence, warningsOf(answer), actions);
  }

  showMarks(marks, columns) {
    const cell = (mark, name) => ({ start: clock(mark.start, 2), end: clock(mark.end, 2), confidence: percent(mark.confidence) })[name] ?? mark[name];
    const cells = mark => [...columns.map(name => cell(mark, name)), button("Play", () => this.viewers[0]?.play(mark.start, mark.end))];
    const listed = table([...columns.map(name => HEADINGS[name]), ""], []);
    const more = button("", () => {
      const count = listed.tBodies[0].rows.length;
      listed.tBodies[0].append(...table([], marks.slice(count, count + ROWS_AT_ONCE).map(cells)).tBodies[0].rows);
      more.hidden = count + ROWS_AT_ONCE >= marks.length;
      more.textContent = `Show more (${(marks.length - count - ROWS_AT_ONCE).toLocaleString("en")} left)`;
    });
    more.click();
    this.details.replaceChildren(make("div", { className: "rows" }, listed, more));
  }

  showShares(shares) {
    const bars = table(["Class", "Probability", ""], shares.map(([label, share]) => [label, percent(share), make("i")]));
    [...bars.tBodies[0].rows].forEach((line, number) => {
      line.lastChild.className = "bar";
      line.querySelector("i").style.width = percent(shares[number][1]);
    });
    this.details.replaceChildren(bars);
  }

  /** The server decodes each file, since a browser plays few of the formats that it reads. */
  async showSounds() {
    for (const [number, file] of this.files.entries()) {
      if (this.viewers[number] || !this.root.isConnected) continue;
      // A file that cannot be read gets its error with the answer.
      const sound = await post("view", formOf([file], { rate: this.fields.rate ?? [] })).catch(() => null);
      if (!sound) continue;
      const root = make("div");
      if (this.operation === "verify" || this.files.length > 1) {
        this.sounds.append(make("p", { className: "quiet" }, file.name));
        root.style.setProperty("--height", "80px");
      }
      this.sounds.append(root);
      this.viewers[number] = new Viewer(root);
      this.viewers[number].show({ ...sound, lanes: this.lanes });
    }
  }
}

function formOf(files, fields = {}) {
  const form = new FormData();
  for (const file of files) form.append("file", file);
  for (const [name, values] of Object.entries(fields)) for (const value of [values].flat()) form.append(name, value);
  return form;
}

/** As the commands write it: text that a spreadsheet would run as a formula gets an apostrophe. */
function csvOf(names, records, columns = Object.keys(records[0])) {
  const cell = value => typeof value === "string" ? `"${value.replace(/^(?='*(\s*[=+@-]|[\t\r]))/, "'").replaceAll('"', '""')}"` : value;
  const paths = names.length > 1 ? ["first", "second"] : ["path"];
  const lines = [[...paths, ...columns], ...records.map(record => [...names, ...columns.map(name => record[name])].map(cell))];
  return lines.map(line => `${line.join(",")}\r\n`).join("");
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
