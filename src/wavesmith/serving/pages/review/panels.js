// The parts around the row under review: the tally, the precision, and the commands.

const JOBS = {
  search: { offer: "Search again", running: "Searching…", done: () => "The new hits are open, and your earlier decisions came along." },
  train: { offer: "Train a detector", running: "Training a detector. You can go on reviewing.", done: job => `The detector is ready. To use it, run: wavesmith detect ${job.out} RECORDINGS --out found.csv` },
  enrol: { offer: "Enrol the speakers", running: "Enrolling the turns that you marked yes…", done: job => `The gallery is ${job.out}` },
};
let jobTimer;
let precisionTimer;

function showSummary() {
  const { verdicts, rows, labels } = summary;
  document.title = `${summary.table} · Review`;
  part("#table").textContent = summary.table;
  const counts = ["yes", "no", "unsure"].map(verdict => [verdict, verdicts[verdict] ?? 0]);
  const reviewed = counts.reduce((sum, [, count]) => sum + count, 0);
  const each = counts.filter(([, count]) => count).map(([verdict, count]) => ` · ${count.toLocaleString("en")} ${verdict}`);
  part("#progress").textContent = `${reviewed.toLocaleString("en")} of ${rows.toLocaleString("en")} reviewed${each.join("")}`;
  for (const [verdict, count] of counts) part(`#shares .${verdict}`).style.width = `${100 * count / rows}%`;

  if (part("#only").dataset.labels !== JSON.stringify(labels)) {
    const chosen = part("#only").value;
    part("#only").dataset.labels = JSON.stringify(labels);
    part("#only").replaceChildren(new Option("All labels", ""), ...labels.map(label => new Option(label, label, false, label === chosen)));
    part("#labels").replaceChildren(...labels.map(label => new Option(label, label)));
  }
  part("#only").hidden = labels.length < 2 && !part("#only").value;
  part("#order").hidden = !summary.has_scores || part("#shown").value === "sample";
  part("#relabel").hidden = summary.kind === "anomalies";
  part("#relabel span").textContent = { turns: "Name or merge", names: "Rename", values: "Correct" }[summary.kind] ?? "Relabel";
  part("#add").hidden = !summary.has_times;
  part("#saved-in").textContent = `They are saved as you go, in ${summary.decisions}. The table itself is not changed.`;
  showJob();
}

function showJob() {
  const { job, offers } = summary;
  const isRunning = job?.state === "running";
  if (!part("#offers").children.length) {
    part("#offers").append(...offers.map(name => button(JOBS[name].offer, () => inTurn(async () => { await post("run", { name }); await refresh(); }))));
  }
  for (const offer of part("#offers").children) offer.disabled = isRunning;
  part("#log").hidden = !job;
  if (!job) return;
  const words = { running: JOBS[job.name].running, done: JOBS[job.name].done(job), failed: "That did not work. The last lines say why." };
  part("#job").textContent = words[job.state];
  part("#job").className = job.state === "failed" ? "problem" : "";
  part("#log").textContent = [job.command, "", ...job.lines].join("\n");
  clearTimeout(jobTimer);
  if (isRunning) jobTimer = setTimeout(() => inTurn(followJob), 1000);
}

/** The row is left alone, since an edge of it may be under the pointer. */
async function followJob() {
  summary = await post("summary");
  if (summary.table === remembered.table) showJob();
  else await refresh();
}

function showSampleState() {
  const { drawn, drawn_reviewed: heard } = summary;
  part("#sample-state").textContent = drawn
    ? `You have reviewed ${heard.toLocaleString("en")} of the ${amount(drawn, "row")} in the random sample.`
    : "Review a random sample of the whole table to find out. Rows from the top of the list would flatter it.";
  part("#draw button").textContent = drawn ? "Draw a further sample" : "Draw a sample";
  // In a large table the sums take a while, so they wait for a pause.
  clearTimeout(precisionTimer);
  precisionTimer = setTimeout(() => showPrecision().catch(error => say(error.message, true)), summary.rows > 5000 ? 3000 : 200);
}

async function showPrecision() {
  const asked = precisionTimer;
  const target = part("#target").validity.valid ? part("#target").value / 100 : 0.9;
  const answer = summary.drawn_reviewed ? await post("precision", { target, label: chosenLabel() }) : {};
  if (asked !== precisionTimer) return;
  part("#estimate").hidden = !answer.all;
  if (!answer.all) return;
  const interval = point => `${percent(point.low)} to ${percent(point.high)}`;
  const { all, chosen } = answer;
  part("#overall").replaceChildren(make("b", {}, percent(all.precision)), ` of the ${amount(all.rows, "row")} are right (95% interval ${interval(all)}).`);
  part("#threshold").replaceChildren(...chosen
    ? ["keep scores from ", make("b", {}, String(chosen.threshold)), ` up. That keeps ${amount(chosen.rows, "row")}.`]
    : ["the sample shows no threshold yet. Review more of it, or ask for less."]);
  const rows = answer.points.map(point => [String(point.threshold), point.rows.toLocaleString("en"), percent(point.precision), interval(point)]);
  part("#points").replaceChildren(table(["Threshold", "Rows kept", "Precision", "95% interval"], rows));
  part("#chart").innerHTML = answer.chart;  // The server draws it from numbers alone.
  for (const id of ["#aim", "#points", "#chart"]) part(id).hidden = !summary.has_scores;
}

part("#draw").onsubmit = event => {
  event.preventDefault();
  inTurn(async () => {
    await post("draw", { size: Number(part("#size").value), label: chosenLabel() });
    part("#shown").value = "sample";
    await openQueue();
    document.activeElement.blur();
    scrollTo(0, 0);
  });
};
part("#aim").onsubmit = event => event.preventDefault();
part("#target").oninput = showSampleState;
