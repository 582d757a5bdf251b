// Enrolling, listing and removing. Nothing is enrolled before a name is typed for those very files.

let people = null;

async function showPeople() {
  if (!health.operations.includes("people")) return;
  try {
    people = (await post("people")).people;
  } catch {
    return;  // The list comes once the token is typed.
  }
  part("#gallery").hidden = false;
  part("#gallery summary").textContent = `${amount(people.length, "person", "people")} enrolled`;
  const rows = people.map(({ name, clips }) => [name, String(clips.length), button("Remove", () => removePerson(name))]);
  part("#people").replaceChildren(make("div", { className: "rows" }, table(["Name", "Recordings", ""], rows)));
}

function removePerson(name) {
  if (!confirm(`Remove ${name}? Their voice is deleted for good.`)) return;
  inTurn(async () => {
    await post("remove", formOf([], { name })).catch(error => complain(explained(error, [])));
    await showPeople();
  });
}

function askForName(card) {
  const name = make("input", { required: true, maxLength: 200, pattern: ".*\\S.*", autocomplete: "off" });
  const form = make("form", { className: "row" }, make("label", {}, "Name ", name), make("button", { className: "primary" }, "Enrol"));
  form.onsubmit = event => {
    event.preventDefault();
    form.hidden = true;
    card.ask({ name: name.value }, answer => { form.remove(); showEnrolment(card, answer); });
    inTurn(() => { form.hidden = false; });
  };
  card.say("Who is this?");
  card.warnings.after(form);
  name.focus();
  inTurn(() => card.showSounds());
}

function showEnrolment(card, answer) {
  const { name, ids } = answer;
  const undo = button("Undo", () => inTurn(async () => {
    try {
      await post("remove", formOf([], { name, clip: ids }));
      askForName(card);
    } catch (error) {
      complain(explained(error, []));
    }
    await showPeople();
  }));
  if (ids.length) card.say(`Enrolled ${name}`, `${amount(ids.length, "recording")} added.`, warningsOf(answer), [undo]);
  else card.say(`${name} has this recording already`, "Nothing was added.");
  showPeople();
}
