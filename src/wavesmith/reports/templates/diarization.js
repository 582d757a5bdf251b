
const CLOSEST_SECONDS = 15;
const TICK_PIXELS = 70;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400];

function clock(seconds) {
  return new Date(seconds * 1000).toISOString().slice(11, 19).replace(/^00:0?|^0/, "");
}

for (const recording of document.querySelectorAll(".recording")) {
  const start = Number(recording.dataset.start);
  const length = Number(recording.dataset.length);
  const [audio, view, lanes, axis, cursor, zoom, output] = ["audio", ".scroll", ".lanes", ".axis", ".cursor", "input", "output"]
    .map(selector => recording.querySelector(selector));
  const names = recording.querySelectorAll(".names div");
  const turns = [...recording.querySelectorAll(".lane")]
    .map(lane => [...lane.children].map(turn => [Number(turn.dataset.start), Number(turn.dataset.end)]));

  function drawAxis() {
    const step = TICK_SECONDS.find(seconds => seconds / length * lanes.clientWidth >= TICK_PIXELS) ?? length;
    axis.replaceChildren();
    for (let time = Math.ceil(start / step) * step; time < start + length; time += step) {
      const tick = axis.appendChild(document.createElement("span"));
      tick.textContent = clock(time);
      tick.style.left = `${100 * (time - start) / length}%`;
    }
  }

  function drawCursor() {
    const played = audio?.currentTime ?? 0;
    const now = start + played;
    cursor.style.left = `${100 * played / length}%`;
    output.textContent = clock(now);
    names.forEach((name, row) => name.classList.toggle("speaking", turns[row].some(([from, to]) => from <= now && now < to)));
  }

  function follow() {
    drawCursor();
    const place = cursor.offsetLeft - view.scrollLeft;
    if (place < 0 || place > view.clientWidth) view.scrollLeft = cursor.offsetLeft - view.clientWidth / 10;
  }

  zoom.addEventListener("input", () => {
    const middle = (view.scrollLeft + view.clientWidth / 2) / lanes.clientWidth;
    lanes.style.width = `${100 * Math.max(2, length / CLOSEST_SECONDS) ** zoom.value}%`;
    view.scrollLeft = middle * lanes.clientWidth - view.clientWidth / 2;
    drawAxis();
  });
  addEventListener("resize", drawAxis);
  drawAxis();
  drawCursor();
  if (!audio) continue;

  lanes.addEventListener("click", event => {
    if (event.target.dataset.start) {
      audio.currentTime = event.target.dataset.start - start;
      audio.play();
    } else {
      audio.currentTime = length * (event.clientX - lanes.getBoundingClientRect().left) / lanes.clientWidth;
    }
    drawCursor();
  });
  audio.addEventListener("timeupdate", follow);
  audio.addEventListener("play", () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
  });
}
