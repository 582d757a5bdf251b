"use strict";

/** An element with these properties and children. Strings become text, never markup. */
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Such as 1:02:03.5, or 2:03.5. */
function clock(seconds, decimals = 1) {
  const rounded = Number(seconds.toFixed(decimals));
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  const minutes = Math.floor(rounded / 60) % 60;
  const hours = Math.floor(rounded / 3600);
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

/** A spectrogram, a timeline and a player. All its times are seconds of the whole file. */
class Viewer {
  static COLOURS = 10;
  static TICK_PIXELS = 80;
  static TICK_SECONDS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 14400];
  static ROW_PIXELS = 22;
  static MOST_ZOOM = 500;
  static playing = null;

  /** `onEdit` gets the focus once an edge was moved, `onDraw` a stretch that was dragged over, and `onMark` a clicked mark. */
  constructor(root, { onEdit, onDraw, onMark } = {}) {
    Object.assign(this, { root, onEdit, onDraw, onMark, view: null, focus: null, lanes: [], until: Infinity });
    this.audio = make("audio", { preload: "none" });
    this.picture = make("div", { className: "picture", role: "img", ariaLabel: "Spectrogram" });
    this.edges = ["start", "end"].map(side => this.#edge(side));
    this.box = make("div", { className: "focus", hidden: true }, ...this.edges);
    [this.axis, this.timeline, this.cursor, this.pitch, this.names] =
      ["axis", "timeline", "cursor", "pitch", "names"].map(className => make("div", { className }));
    this.stage = make("div", { className: "stage", tabIndex: 0, role: "group", ariaLabel: "Timeline. The arrow keys move along it." },
      this.picture, this.axis, this.timeline, this.box, this.cursor);
    this.window = make("div", { className: "window", onscroll: () => this.#drawAxis() }, this.stage);
    this.button = make("button", { className: "play", type: "button", onclick: () => this.toggle() }, "Play");
    this.time = make("span", { className: "time" });
    this.note = make("span");
    this.zoom = make("input", { type: "range", min: 0, max: 1, step: 0.05, value: 0, oninput: () => this.#applyZoom() });
    this.controls = make("div", { className: "controls" }, this.button, this.time, this.note, make("label", { className: "zoom" }, "Zoom ", this.zoom));
    root.classList.add("viewer");
    root.replaceChildren(make("div", { className: "frame" }, this.window, this.pitch, this.names), this.controls, this.audio);

    this.audio.onplay = () => this.#started();
    this.audio.onpause = this.audio.onemptied = () => { this.button.textContent = "Play"; };
    this.audio.ontimeupdate = () => this.#follow();
    this.stage.onpointerdown = event => this.#pressed(event);
    this.stage.onkeydown = event => this.#keyed(event);
    new ResizeObserver(() => { this.#drawAxis(); this.#placeNames(); }).observe(this.window);
  }

  get length() { return this.view.end - this.view.start; }
  get now() { return this.view.start + this.audio.currentTime / this.view.slowing; }

  /** `view` is a Sound of reports/viewer.py. */
  show(view) {
    this.view = view;
    this.audio.onloadedmetadata = null;
    if (view.audio) this.audio.src = view.audio;
    else this.audio.removeAttribute("src");
    this.button.disabled = !view.audio;
    this.picture.hidden = !view.picture;
    this.picture.style.backgroundImage = `url("${view.picture}")`;
    this.note.textContent = "";
    if (view.slowing > 1) this.note.textContent = `Played ${view.slowing} times slower`;
    if (view.slowing < 1) this.note.textContent = `Played ${Math.round(1 / view.slowing)} times faster`;
    const pitches = view.picture ? [[1, "2px"], [0.5, "calc(50% - 8px)"]] : [];
    this.pitch.replaceChildren(...pitches.map(([share, top]) => {
      const hertz = share * view.top_hz;
      const label = make("span", {}, hertz < 1000 ? `${Math.round(hertz)} Hz` : `${Number((hertz / 1000).toPrecision(3))} kHz`);
      label.style.top = top;
      return label;
    }));
    this.zoom.value = 0;
    this.#applyZoom();
    this.setLanes(view.lanes ?? []);
    this.setFocus(null);
    this.#follow();
  }

  /** Each lane has a name and marks. Marks that overlap get rows of their own. */
  setLanes(lanes) {
    this.lanes = lanes;
    this.timeline.replaceChildren(...lanes.map(({ name, marks }) => {
      const lane = make("div", { className: name ? "lane named" : "lane" });
      const ends = [-Infinity];
      for (const mark of [...marks].sort((a, b) => a.start - b.start)) {
        let row = ends.findIndex(end => end <= mark.start + 1e-6);
        if (row < 0) row = ends.length;
        ends[row] = mark.end;
        const button = make("button", {
          type: "button", tabIndex: -1, className: `c${mark.colour % Viewer.COLOURS} ${mark.look ?? ""}`,
          title: `${mark.label} ${clock(mark.start, 2)} to ${clock(mark.end, 2)}`,
          onclick: () => this.onMark ? this.onMark(mark) : this.play(mark.start, mark.end),
        }, mark.label === name ? "" : mark.label);
        button.style.top = `${row * Viewer.ROW_PIXELS}px`;
        lane.append(this.#placed(button, mark));
      }
      lane.style.height = `${ends.length * Viewer.ROW_PIXELS - 2}px`;
      return lane;
    }));
    this.names.replaceChildren(...lanes.map(({ name }) => make("div", { className: "lane-name" }, name)));
    this.#placeNames();
  }

  /** The stretch that is asked about, or null. */
  setFocus(span, isEditable = false) {
    this.focus = span && { start: span.start, end: span.end };
    this.box.hidden = !span;
    for (const edge of this.edges) edge.hidden = !isEditable;
    if (span) this.#drawFocus();
  }

  play(from = this.view.start, to = Infinity) {
    this.seek(from);
    this.until = to;
    // A browser plays nothing before the first click or key.
    this.audio.play().catch(() => {});
  }

  toggle() {
    if (!this.audio.paused) this.audio.pause();
    else this.play(this.audio.ended ? this.view.start : this.now);
  }

  seek(time) {
    this.until = Infinity;
    const place = (this.#within(time) - this.view.start) * this.view.slowing;
    this.audio.currentTime = place;
    // Safari forgets a place that is set before the sound has loaded.
    this.audio.onloadedmetadata = () => { if (Math.abs(this.audio.currentTime - place) > 0.01) this.audio.currentTime = place; };
    this.#follow(true);
  }

  #within(time) { return Math.min(Math.max(time, this.view.start), this.view.end); }
  #percent(time) { return 100 * (this.#within(time) - this.view.start) / this.length; }

  #timeAt(event) {
    const { left, width } = this.stage.getBoundingClientRect();
    return this.#within(this.view.start + this.length * (event.clientX - left) / width);
  }

  #placed(element, { start, end }) {
    element.style.left = `${this.#percent(start)}%`;
    element.style.width = `${this.#percent(end) - this.#percent(start)}%`;
    return element;
  }

  #placeNames() {
    [...this.names.children].forEach((name, row) => { name.style.top = `${this.timeline.children[row].offsetTop - 19}px`; });
  }

  #started() {
    if (Viewer.playing !== this) Viewer.playing?.audio.pause();
    Viewer.playing = this;
    this.button.textContent = "Pause";
    const frame = () => {
      this.#follow();
      if (!this.audio.paused) requestAnimationFrame(frame);
    };
    frame();
  }

  #follow(isMoved = false) {
    if (!this.view) return;
    const now = this.now;
    if (now >= this.until) this.audio.pause();
    this.cursor.style.visibility = this.audio.currentTime ? "" : "hidden";
    this.cursor.style.left = `${this.#percent(now)}%`;
    this.time.textContent = clock(now, this.length < 20 ? 2 : 1);
    this.lanes.forEach(({ marks }, row) =>
      this.names.children[row].classList.toggle("sounding", marks.some(mark => mark.start <= now && now < mark.end)));
    const place = this.cursor.offsetLeft - this.window.scrollLeft;
    if ((isMoved || !this.audio.paused) && (place < 0 || place > this.window.clientWidth)) {
      this.window.scrollLeft = this.cursor.offsetLeft - this.window.clientWidth / 10;
    }
  }

  #applyZoom() {
    if (!this.view) return;
    const { scrollLeft, clientWidth } = this.window;
    const middle = this.focus ? this.#percent((this.focus.start + this.focus.end) / 2) / 100 : (scrollLeft + clientWidth / 2) / this.stage.clientWidth;
    const most = Math.min(Math.max(8, this.length * this.view.slowing / 2), Viewer.MOST_ZOOM);
    this.stage.style.width = `${100 * most ** this.zoom.value}%`;
    this.window.scrollLeft = middle * this.stage.clientWidth - clientWidth / 2;
    this.#drawAxis();
  }

  /** Only the ticks that are in sight, since a long recording has very many. */
  #drawAxis() {
    if (!this.view || !this.stage.clientWidth) return;
    const secondsAPixel = this.length / this.stage.clientWidth;
    const step = Viewer.TICK_SECONDS.find(seconds => seconds >= Viewer.TICK_PIXELS * secondsAPixel) ?? this.length;
    const first = this.view.start + this.window.scrollLeft * secondsAPixel;
    const last = first + (this.window.clientWidth - Viewer.TICK_PIXELS / 2) * secondsAPixel;
    this.axis.replaceChildren();
    for (let count = Math.ceil(first / step); count * step < last; count++) {
      const tick = make("span", {}, clock(count * step, Math.max(0, Math.ceil(-Math.log10(step) - 1e-9))));
      tick.style.left = `${this.#percent(count * step)}%`;
      this.axis.append(tick);
    }
  }

  #drawFocus() {
    this.#placed(this.box, this.focus);
    this.edges.forEach((edge, number) => {
      const time = number ? this.focus.end : this.focus.start;
      Object.assign(edge, { ariaValueNow: time, ariaValueMin: this.view.start, ariaValueMax: this.view.end, ariaValueText: clock(time, 3) });
    });
  }

  #moveEdge(side, time) {
    const least = this.length / 500;
    const moved = side === "start" ? Math.min(time, this.focus.end - least) : Math.max(time, this.focus.start + least);
    this.focus[side] = this.#within(moved);
    this.#drawFocus();
  }

  #edge(side) {
    const edge = make("div", { className: `edge ${side}`, tabIndex: 0, role: "slider", ariaLabel: `Its ${side}` });
    edge.onpointerdown = event => {
      event.stopPropagation();
      const grip = this.#within(this.focus[side]) - this.#timeAt(event);
      this.#dragged(edge, event, time => this.#moveEdge(side, time + grip), isMoved => isMoved && this.onEdit(this.focus));
    };
    edge.onkeydown = event => {
      const steps = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!steps) return;
      event.preventDefault();
      event.stopPropagation();
      this.#moveEdge(side, this.focus[side] + steps * this.length / (event.shiftKey ? 20 : 200));
      edge.onkeyup = () => { edge.onkeyup = null; this.onEdit(this.focus); };
    };
    return edge;
  }

  /** Calls `move` with the time under the pointer, and at the end tells `finish` whether it was more than a click. */
  #dragged(element, down, move, finish) {
    let isMoved = false;
    element.setPointerCapture(down.pointerId);
    element.onpointermove = event => {
      isMoved ||= Math.abs(event.clientX - down.clientX) > 3;
      if (isMoved) move(this.#timeAt(event));
    };
    element.onpointerup = element.onpointercancel = () => {
      element.onpointermove = element.onpointerup = element.onpointercancel = null;
      finish(isMoved);
    };
  }

  #pressed(event) {
    if (event.target.matches("button") || event.button || !this.view) return;
    const from = this.#timeAt(event);
    // A finger that is dragged scrolls.
    const draws = this.onDraw && event.pointerType !== "touch";
    const move = time => draws && this.setFocus({ start: Math.min(from, time), end: Math.max(from, time) });
    this.#dragged(this.stage, event, move, isMoved => isMoved && draws ? this.onDraw(this.focus) : this.seek(from));
  }

  #keyed(event) {
    const steps = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!steps || !this.stage.matches(":focus-visible")) return;
    event.preventDefault();
    event.stopPropagation();
    this.seek(this.now + steps * this.length * this.window.clientWidth / this.stage.clientWidth / 20);
  }
}

// A page that was saved as a file holds its views in its markup.
for (const root of document.querySelectorAll(".viewer[data-view]")) {
  const picture = root.querySelector(".picture")?.style.backgroundImage.match(/data:[^")]*/)[0] ?? "";
  const audio = root.querySelector("audio")?.getAttribute("src") ?? "";
  new Viewer(root).show({ ...JSON.parse(root.dataset.view), picture, audio });
}
