// One mapping's invocations in lanes, above its backlog. A canvas, so that any number can be drawn.

const LANE = 20, BAR = 12, BACKLOG = 34, AXIS = 20, MARGIN = 14;
const TALL_LANES = 12;
// Invocations that take no time would each need a lane. Past this many, they share.
const STACKED = 6;

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const wentWrong = (call) => call.outcome !== "success" || call.retry || call.fault;

function timeText(ms) {
  return `${(ms / 1000).toLocaleString("en", { maximumFractionDigits: 3 })} s`;
}

function stroke(pen, style, ...points) {
  pen.strokeStyle = style;
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.stroke();
}

// Each outcome has a shape as well as a colour.
function drawCall(pen, inks, call, opened, left, right, y, size) {
  const ink = inks[call.outcome], width = Math.max(right - left, size), middle = y + size / 2;
  pen.lineWidth = 1;
  if (left - opened > 1) {
    stroke(pen, inks.faint, [opened, y], [opened, y + size], [opened, middle], [left, middle]);
  }
  pen.fillStyle = call.outcome === "success" ? ink : inks.paper;
  pen.fillRect(left, y, width, size);
  pen.strokeStyle = call.outcome === "success" ? inks.paper : ink;
  pen.lineWidth = call.outcome === "success" ? 1 : 1.5;
  if (size > 4 || call.outcome !== "success") pen.strokeRect(left, y, width, size);
  pen.fillStyle = ink;
  if (call.outcome === "partial") pen.fillRect(left, middle, width, size / 2);
  if (call.outcome === "timeout") pen.fillRect(left + width - size / 2, y, size / 2, size);
  if (call.outcome === "error") {
    stroke(pen, ink, [left, y], [left + size, y + size]);
    stroke(pen, ink, [left, y + size], [left + size, y]);
  }
  pen.fillStyle = inks.ink;
  if (call.retry) {
    pen.beginPath();
    pen.arc(left - 4, middle, 2.5, 0, 2 * Math.PI);
    pen.fill();
  }
  if (call.fault) {
    pen.beginPath();
    for (const [x, top] of [[0, -7], [10, -7], [5, -1]]) pen.lineTo(left + 1 + x, y + top);
    pen.fill();
  }
}

function prepare(canvas, width, height) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  const names = "success partial error timeout running paper ink faint rule backlog".split(" ");
  return [pen, Object.fromEntries(names.map((name) => [name, colour(name)]))];
}

class Chart {
  // `view` is the span of time that all charts show. `spans` are from a record's send to its fate.
  constructor(canvas, view, calls, spans) {
    Object.assign(this, { canvas, view, calls });
    const busy = [];
    let stacked = 0;
    for (const call of calls) {
      const waitsFor = (last) => last.end > call.opened || (last.start === call.start);
      call.lane = busy.findIndex((last) => !waitsFor(last));
      if (call.lane < 0) {
        const shares = call.end === call.opened && busy.length >= STACKED;
        call.lane = shares ? stacked++ % STACKED : busy.length;
        if (shares) continue;
      }
      busy[call.lane] = call;
    }
    this.pitch = LANE * Math.min(1, TALL_LANES / Math.max(busy.length, 1));
    this.floor = 10 + Math.max(busy.length, 1) * this.pitch + BACKLOG;
    this.drawn = [...calls.filter((call) => !wentWrong(call)), ...calls.filter(wentWrong)];
    const changes = spans.flatMap(([sent, settled]) => [[sent, 1], [settled, -1]]);
    changes.sort((a, b) => a[0] - b[0] || b[1] - a[1]);
    let level = 0;
    this.levels = changes.map(([time, change]) => [time, (level += change)]);
    this.peak = this.levels.reduce((most, [, each]) => Math.max(most, each), 0);
  }

  x(ms) {
    return MARGIN + ((ms - this.view.from) / (this.view.to - this.view.from)) * this.span;
  }

  time(x) {
    return this.view.from + ((x - MARGIN) / this.span) * (this.view.to - this.view.from);
  }

  box(call) {
    const left = this.x(call.start), size = Math.max(2, (this.pitch * BAR) / LANE);
    return { left, right: Math.max(this.x(call.end), left + size), y: 10 + call.lane * this.pitch, size };
  }

  at(x, y) {
    return this.drawn.findLast((call) => {
      const box = this.box(call);
      return x >= box.left - 3 && x <= box.right + 3 && y >= box.y - 3 && y <= box.y + box.size + 3;
    });
  }

  draw(chosen) {
    const width = this.canvas.clientWidth;
    this.span = width - 3 * MARGIN;
    const [pen, inks] = prepare(this.canvas, width, this.floor + AXIS);
    this.drawAxis(pen, inks, width);
    this.drawBacklog(pen, inks, width);
    const painted = new Set();
    for (const call of this.drawn) {
      const { left, right, y, size } = this.box(call), opened = this.x(call.opened);
      const place = `${left | 0} ${right | 0} ${y | 0} ${call.outcome} ${call.retry} ${call.fault}`;
      if (right < 0 || opened > width || painted.has(place)) continue;
      painted.add(place);
      const clipped = [opened, left, right].map((x) => Math.min(Math.max(x, -20), width + 20));
      drawCall(pen, inks, call, ...clipped, y, size);
    }
    pen.lineWidth = 1.5;
    pen.strokeStyle = inks.ink;
    for (const call of chosen.filter((each) => each.chart === this)) {
      const { left, right, y, size } = this.box(call);
      pen.strokeRect(left - 2.5, y - 2.5, right - left + 5, size + 5);
    }
  }

  drawAxis(pen, inks, width) {
    const rough = ((this.view.to - this.view.from) * 90) / width;
    const power = 10 ** Math.floor(Math.log10(Math.max(rough, 1)));
    const step = [1, 2, 5, 10].map((each) => each * power).find((each) => each >= rough);
    pen.fillStyle = inks.faint;
    for (let ms = Math.ceil(this.view.from / step) * step; ms <= this.view.to; ms += step) {
      const x = Math.round(this.x(ms)) + 0.5;
      stroke(pen, inks.rule, [x, 0], [x, this.floor + 4]);
      pen.fillText(timeText(Math.abs(ms)), x - 3, this.floor + 16);
    }
    stroke(pen, inks.faint, [0, this.floor + 0.5], [width, this.floor + 0.5]);
  }

  // Each column of pixels shows the most that was waiting during it.
  drawBacklog(pen, inks, width) {
    pen.fillStyle = inks.backlog;
    for (let x = 0, next = 0, level = 0; x < width && this.time(x) <= this.view.end; x++) {
      let most = level;
      for (const until = this.time(x + 1); this.levels[next]?.[0] < until; next++) {
        level = this.levels[next][1];
        most = x ? Math.max(most, level) : level;
      }
      const height = Math.ceil((most / (this.peak || 1)) * (BACKLOG - 6));
      pen.fillRect(x, this.floor - height, 1, height);
    }
    pen.fillStyle = inks.ink;
    pen.textAlign = "right";
    pen.fillText(`backlog, peak ${this.peak.toLocaleString("en")}`, width - 4, this.floor - BACKLOG + 14);
  }
}
