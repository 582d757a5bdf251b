// What the page can do. `read` turns an answer into a headline, a sentence, a table to download, and any timed marks.

const hasNoSpeech = answer => answer.warning_kinds.includes("no_speech");
const similarity = ({ score }) => `Similarity ${score.toFixed(2)}, where 1 is the most.`;

const MODES = {
  identify: {
    title: "Who is this?",
    read: answer => ({
      headline: hasNoSpeech(answer) ? "No speech" : answer.name ?? "Nobody who is enrolled",
      sentence: answer.name === null ? "" : similarity(answer),
      records: [{ name: answer.name ?? "", score: answer.score }],
    }),
  },
  enrol: { title: "Enrol a person", prompt: "Drop recordings of one person here. You give the name next." },
  verify: {
    title: "Compare two voices",
    prompt: "Drop two recordings here, together or one after the other.",
    read: answer => ({
      headline: answer.same === null ? `Similarity ${answer.score.toFixed(2)}` : answer.same ? "The same person" : "Different people",
      sentence: answer.same === null
        ? "1 is the most. To say whether this is one person, the server needs a model tuned on such recordings, or two or more people enrolled."
        : `${similarity(answer)}${answer.threshold === null ? "" : ` It takes ${answer.threshold.toFixed(2)} to count as one person.`}`,
      records: [{ same: answer.same ?? "", score: answer.score, probability: answer.probability ?? "" }],
    }),
  },
  diarize: {
    title: "Who speaks when?",
    read: ({ speakers, turns }) => ({
      headline: speakers.length ? amount(speakers.length, "speaker") : "No speech",
      sentence: speakers.map(({ label, share }) => `${label} ${percent(share)}`).join(" · "),
      records: turns,
      columns: ["start", "end", "speaker"],
      marks: turns.map(turn => ({ ...turn, label: turn.speaker })),
      lanes: speakers.map(({ label }) => label),
    }),
  },
  detect: {
    title: "Find events",
    read: ({ events }) => ({
      headline: events.length ? amount(events.length, "event") : "No events",
      records: events,
      columns: ["start", "end", "label", "confidence"],
      marks: events,
    }),
  },
  classify: {
    title: "Classify",
    read: ({ label, confidence, probabilities, nearest }) => {
      const shares = Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
      return {
        headline: label.replaceAll(";", ", ") || "None of the classes",
        sentence: label ? `Confidence ${percent(confidence)}.` : `The nearest is ${nearest}.`,
        records: [{ label, confidence, nearest }],
        shares: label ? shares : [],
      };
    },
  },
  predict: {
    title: "Predict",
    read: ({ anomalous, score, outputs, value, low, high }) => {
      if (outputs) return { headline: outputs.map(rounded).join(", "), records: [{ ...outputs }] };
      if (anomalous !== undefined) {
        const sentence = `Score ${rounded(score)}. The higher it is, the less the recording is like normal sound.`;
        return { headline: anomalous ? "Anomalous" : "Normal", sentence, records: [{ score, anomalous }] };
      }
      return { headline: rounded(value), sentence: `Probably between ${rounded(low)} and ${rounded(high)} (90% interval).`, records: [{ value, low, high }] };
    },
  },
  embed: {
    title: "Voice as numbers",
    read: ({ embedding }) => ({ headline: amount(embedding.length, "number"), sentence: "They describe this voice, for use in other programs.", records: [{ ...embedding }] }),
  },
  features: {
    title: "Sound as numbers",
    read: ({ features }) => ({ headline: amount(features.length, "frame"), sentence: "Each describes a moment of the sound, for use in other programs.", records: features.map(frame => ({ ...frame })) }),
  },
};
