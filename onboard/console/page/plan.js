// The aircraft, the subject with its error circle, and the movers, seen from above with north up.

const TRAIL_POINTS = 150; // Half a minute.

class Plan {
  constructor(canvas) {
    this.canvas = canvas;
    this.trails = { aircraft: [], subject: [] };
    this.reachM = 40;
  }

  draw(decision, unusual) {
    const { aircraft, subject, movers, state } = decision;
    for (const [name, trail] of Object.entries(this.trails)) {
      const [here, last] = [decision[name]?.position_ned_m, trail.at(-1)];
      if (!here || (last && Math.hypot(here[0] - last[0], here[1] - last[1]) > 15)) trail.length = 0;
      if (here && trail.push(here) > TRAIL_POINTS) trail.shift();
    }
    const { context, width, height } = freshContext(this.canvas);
    context.fillStyle = COLOURS.dim;
    context.textAlign = "center";
    if (!aircraft) return context.fillText("No position from the autopilot", width / 2, height / 2);

    const [own, other] = [aircraft.position_ned_m, (subject ?? aircraft).position_ned_m];
    const centre = [(own[0] + other[0]) / 2, (own[1] + other[1]) / 2];
    const wantedM = subject ? Math.max(20, 0.7 * subject.distance_m + subject.error_m) : 60;
    this.reachM += 0.2 * (wantedM - this.reachM);
    const scale = Math.min(width, height) / 2 / this.reachM;
    const place = ([north, east]) => [
      width / 2 + (east - centre[1]) * scale, height / 2 - (north - centre[0]) * scale,
    ];
    const line = (points, colour, lineWidth) => {
      Object.assign(context, { strokeStyle: colour, lineWidth });
      context.beginPath();
      for (const point of points) context.lineTo(...point);
      context.stroke();
    };
    const disc = (position, radius, colour, alpha = 1) => {
      Object.assign(context, { fillStyle: colour, globalAlpha: alpha });
      context.beginPath();
      context.arc(...place(position), radius, 0, 2 * Math.PI);
      context.fill();
      context.globalAlpha = 1;
    };

    // The grid is fixed to the ground, so that it shows the aircraft's travel.
    const gridM = [10, 20, 50, 100, 200, 500].find((step) => step * scale > 30) ?? 1000;
    const [x0, y0] = place([0, 0]).map((value) => value % (gridM * scale));
    for (let x = x0; x < width; x += gridM * scale) line([[x, 0], [x, height]], COLOURS.line, 0.5);
    for (let y = y0; y < height; y += gridM * scale) line([[0, y], [width, y]], COLOURS.line, 0.5);
    line([[10, height - 10], [10 + gridM * scale, height - 10]], COLOURS.dim, 2);
    context.fillText("N ↑", width - 20, 18);
    context.textAlign = "left";
    context.fillText(`${gridM} m`, 10, height - 16);

    line(this.trails.aircraft.map(place), "#f0f3f655", 1.5);
    line(this.trails.subject.map(place), "#35c77777", 1.5);
    for (const { id, north_m: north, east_m: east } of movers) {
      const position = [north, east];
      const [x, y] = place(position);
      if (subject && Math.hypot(position[0] - other[0], position[1] - other[1]) < 2) continue;
      disc(position, 3, unusual.has(id) ? COLOURS.violet : COLOURS.blue);
      context.fillText(`${id}`, x + 5, y - 4);
    }
    if (subject) {
      const colour = STATE_COLOURS[state] ?? COLOURS.red;
      const ahead = other.map((value, axis) => value + 2 * subject.velocity_ned_mps[axis]);
      disc(other, subject.error_m * scale, colour, 0.2);
      line([place(other), place(ahead)], colour, 2);
      disc(other, 4.5, colour);
    }
    context.translate(...place(own));
    context.rotate(aircraft.yaw_rad);
    context.fillStyle = COLOURS.text;
    context.fill(new Path2D("M0 -11L8 9L0 4L-8 9Z"));
  }
}
