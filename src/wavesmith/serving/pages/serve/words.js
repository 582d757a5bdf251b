// The server's messages are written for programs and their authors. These are for whoever uses the page.

const ERRORS = {
  broken: "This file is damaged, or is not a recording.",
  empty: "This file is empty.",
  short: "This recording is too short.",
  busy: "The server is busy. Try again in a moment.",
};
const WARNINGS = {
  calibration: "This model has not been tuned on recordings like yours, so take its answer with care.",
  conditions: "These recordings are unlike those that the model was tuned on, so different people may sound alike to it.",
  threshold: "Too few people are enrolled to tell how alike strangers can sound, so take this with care.",
  no_speech: "No speech was heard.",
};

/** Sentences that name a field or a command are left out, and so are scores and the server's own folders. */
function plain(message) {
  const shorter = message.replace(/ \(score [-\d.]+\)/g, "").replace(/(^|\s)(?:[A-Za-z]:)?[/\\](?:[^/\\:,]+[/\\])+/g, "$1");
  const sentences = shorter.split(/(?<=\.) (?=[A-Z`])/);
  const text = sentences.filter(sentence => !/`|\bwavesmith [a-z]/.test(sentence)).join(" ") || "That cannot be done.";
  return text.replace(/: (?=is |has |holds |was )/, " ").replace(/\.?$/, ".");
}

function explained({ kind, message }, names) {
  const name = names.length > 1 && names.find(own => message.startsWith(`${own}: `));
  const about = words => name ? `${name}: ${words}` : words;
  const { megabytes, seconds } = health.limits;
  if (kind === "silent") return about(message.includes("speech") ? "No speech was heard." : "This recording is silent.");
  if (kind === "limit") return about(`This is too long or too large. The server takes up to ${megabytes} MB and ${duration(seconds)} at a time.`);
  if (kind === "narrowband") return about("This was recorded at too low a sample rate to hold the sounds that the model listens for.");
  if (kind === "several_voices") return about(asksForChannel(message) ? "Different people speak on its two channels." : "More than one person seems to speak.");
  return Object.hasOwn(ERRORS, kind) ? about(ERRORS[kind]) : plain(message);
}

const asksForChannel = message => message.includes("`channel`");
const duration = seconds => seconds >= 120 ? amount(Math.floor(seconds / 60), "minute") : amount(seconds, "second");

function warningsOf({ warnings, warning_kinds: kinds }) {
  return [...new Set(warnings.map((text, number) => WARNINGS[kinds[number]] ?? plain(text)))];
}
