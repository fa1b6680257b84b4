// The live picture, and selection on it. The picture stands still under a finger, and a
// selection names the frame that it was made on.

const TAP_PX = 8; // A drag shorter than this is a tap.
const REACH_PX = 12; // A tap this near a mover's box means that mover.
const STALE_MS = 1500;

class Video {
  constructor(canvas, onSelect) {
    this.canvas = canvas;
    this.onSelect = onSelect;
    this.picture = null;
    this.receivedMs = -Infinity;
    this.drag = null;
    this.unusual = new Set();
    canvas.addEventListener("pointerdown", (event) => this.press(event));
    canvas.addEventListener("pointermove", (event) => this.move(event));
    canvas.addEventListener("pointerup", (event) => this.release(event));
    canvas.addEventListener("pointercancel", () => (this.drag = null));
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  get stale() {
    return performance.now() - this.receivedMs > STALE_MS;
  }

  async receive(buffer) {
    const length = new DataView(buffer).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
    const bitmap = await createImageBitmap(new Blob([new Uint8Array(buffer, 4 + length)]));
    const order = header.index - (this.picture?.index ?? -1);
    const overtaken = order < 0 && !this.stale; // A restarted service counts from 0 again.
    if (overtaken) return bitmap.close();
    this.receivedMs = performance.now();
    if (this.drag) return bitmap.close();
    this.picture?.bitmap.close();
    this.picture = { ...header, bitmap };
    this.draw();
  }

  // Where the picture lies in the canvas, and CSS pixels per camera pixel.
  get view() {
    const [width, height] = this.picture.size;
    const { clientWidth, clientHeight } = this.canvas;
    const scale = Math.min(clientWidth / width, clientHeight / height);
    return { scale, left: (clientWidth - width * scale) / 2, top: (clientHeight - height * scale) / 2 };
  }

  pixelAt(event) {
    const { scale, left, top } = this.view;
    const bounds = this.canvas.getBoundingClientRect();
    return [(event.clientX - bounds.left - left) / scale, (event.clientY - bounds.top - top) / scale];
  }

  press(event) {
    if (!event.isPrimary) this.drag = null; // A second finger takes the selection back.
    if (!event.isPrimary || event.button !== 0 || !this.picture || this.stale) return;
    const [x, y] = this.pixelAt(event);
    const [width, height] = this.picture.size;
    if (x < 0 || y < 0 || x > width || y > height) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.drag = { from: [x, y], to: [x, y] };
  }

  move(event) {
    if (!this.drag) return;
    this.drag.to = this.pixelAt(event).map((value, axis) => clamp(value, 0, this.picture.size[axis]));
    this.draw();
  }

  release(event) {
    if (!this.drag) return;
    this.move(event);
    const dragged = this.draggedBox();
    const isTap = Math.hypot(dragged[2], dragged[3]) * this.view.scale < TAP_PX;
    const box = isTap ? this.moverNear(this.drag.from) ?? [...this.drag.from, 0, 0] : dragged;
    const { index, size } = this.picture;
    this.drag = null;
    this.onSelect(index, box.map((value, at) => value / size[at % 2]));
  }

  draggedBox() {
    const { from: [x0, y0], to: [x1, y1] } = this.drag;
    return [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)];
  }

  moverNear([u, v]) {
    const gap = ([x, y, w, h]) => Math.hypot(u - clamp(u, x, x + w), v - clamp(v, y, y + h));
    const offCentre = ([x, y, w, h]) => Math.hypot(u - x - w / 2, v - y - h / 2);
    const [nearest] = this.picture.movers
      .map(([, box]) => box)
      .filter((box) => gap(box) * this.view.scale <= REACH_PX)
      .sort((a, b) => gap(a) - gap(b) || offCentre(a) - offCentre(b));
    if (!nearest) return null;
    const [x, y, w, h] = nearest;
    const [width, height] = this.picture.size;
    const [left, top] = [Math.max(x, 0), Math.max(y, 0)];
    return [left, top, Math.min(x + w, width) - left, Math.min(y + h, height) - top];
  }

  draw() {
    if (!this.picture) return;
    const { context } = freshContext(this.canvas);
    const { bitmap, size, box, state, movers } = this.picture;
    const { scale, left, top } = this.view;
    context.drawImage(bitmap, left, top, size[0] * scale, size[1] * scale);

    const outline = (pixels, colour, lineWidth, label) => {
      const [x, y, w, h] = pixels.map((value) => value * scale);
      const corners = [left + x - 2, top + y - 2, w + 4, h + 4];
      for (const [style, width] of [["#0009", lineWidth + 2], [colour, lineWidth]]) {
        Object.assign(context, { strokeStyle: style, lineWidth: width });
        context.strokeRect(...corners);
      }
      if (!label) return;
      const labelTop = corners[1] > top + 18 ? corners[1] - 17 : corners[1] + corners[3] + 1;
      context.fillStyle = colour;
      context.fillRect(corners[0] - 1, labelTop, context.measureText(label).width + 8, 16);
      context.fillStyle = "#000";
      context.fillText(label, corners[0] + 3, labelTop + 12);
    };
    const isSubject = ([x, y, w, h]) => box && state === "tracking" &&
      Math.abs(x + w / 2 - box[0] - box[2] / 2) < box[2] / 2 &&
      Math.abs(y + h / 2 - box[1] - box[3] / 2) < box[3] / 2;
    for (const [id, mover] of movers) {
      const colour = this.unusual.has(id) ? COLOURS.violet : COLOURS.blue;
      if (!isSubject(mover)) outline(mover, colour, 1.5, `${id}`);
    }
    if (box) outline(box, STATE_COLOURS[state] ?? COLOURS.red, 2.5, state === "tracking" ? "" : state);
    if (this.drag) outline(this.draggedBox(), "#fff", 1.5);

    // The RC switch selects what is at the centre.
    if (box) return;
    const [x, y] = [left + (size[0] * scale) / 2, top + (size[1] * scale) / 2];
    Object.assign(context, { strokeStyle: "#fffa", lineWidth: 1 });
    context.stroke(new Path2D(`M${x - 10} ${y}h6m8 0h6M${x} ${y - 10}v6m0 8v6`));
  }
}
