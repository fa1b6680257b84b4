// The figures and the settings beside the picture.

function showFigures({ subject, aircraft, state, selected, confidence, calibration, notes }) {
  setText($("tracker"), selected ? `${state} · ${figure(100 * confidence, 0, "%")}` : "");
  const absent = selected ? "Not located" : "None selected";
  const position = subject && `${figure(subject.lat_deg, 6)}, ${figure(subject.lon_deg, 6)}`;
  setText($("position"), position ?? absent);
  const unseen = subject?.unseen_s > 1 ? ` · last seen ${figure(subject.unseen_s, 0, " s")} ago` : "";
  setText($("error"), subject ? `within ${figure(subject.error_m, 1, " m")} (95%)${unseen}` : "");

  const { shape, unusual } = notes;
  const velocity = subject?.velocity_ned_mps;
  const speed = velocity && groundSpeed(velocity);
  setRows($("subject"), [
    ["Distance", figure(subject?.distance_m, 0, " m")],
    ["Speed", figure(speed, 1, " m/s")],
    ["Course", speed > 0.5 ? `${compass(degrees(Math.atan2(velocity[1], velocity[0])))}°` : "–"],
  ]);
  const size = shape && `${figure(shape.length_m, 1)} × ${figure(shape.width_m, 1)} m`;
  setText($("shape"), shape ? `Heading ${compass(shape.heading_deg)}° · ${size}` : "");
  setRows($("aircraft"), [
    ["Aircraft height", figure(aircraft?.height_m, 0, " m")],
    ["Aircraft speed", figure(aircraft && groundSpeed(aircraft.velocity_ned_mps), 1, " m/s")],
    ["Facing", aircraft ? `${compass(degrees(aircraft.yaw_rad))}°` : "–"],
  ]);

  $("unusual-card").hidden = !unusual.length;
  setRows($("unusual"), unusual.map(([id, why]) => [`Mover ${id}`, why]));

  $("calibration-card").hidden = !calibration;
  if (!calibration) return;
  const estimate = (name, suffix, unit, digits, factor = 1) =>
    [`${name}_${suffix}`, `${name}_sigma_${suffix}`]
      .map((key) => figure(calibration[key] == null ? null : calibration[key] * factor, digits))
      .join(" ± ") + unit;
  setRows($("calibration"), [
    ["Camera delay", estimate("delay", "s", " ms", 0, 1000)],
    ["Mount roll", estimate("roll", "deg", "°", 1)],
    ["Mount pitch", estimate("pitch", "deg", "°", 1)],
    ["Mount yaw", estimate("yaw", "deg", "°", 1)],
    ["Compass error", estimate("heading_bias", "deg", "°", 1)],
    ["Ground lower by", estimate("ground_offset", "m", " m", 1)],
  ]);
}

// `now` is where a setting that is still unset starts from.
const STEPPERS = {
  distance_m: { step: 5, unit: " m", now: ({ subject }) => subject?.distance_m ?? 30 },
  height_m: { step: 2, unit: " m", now: ({ aircraft }) => aircraft?.height_m ?? 20 },
  orbit_mps: { step: 1, unit: " m/s", styles: ["orbit"] },
  bearing_deg: {
    step: 15, unit: "°", styles: ["bearing"], wrap: compass,
    now({ subject, aircraft }) {
      if (!subject || !aircraft) return 180;
      const [north, east] = aircraft.position_ned_m.map((own, axis) => own - subject.position_ned_m[axis]);
      return degrees(Math.atan2(east, north));
    },
  },
};
const ECHO_MS = 700; // Quick presses add up, although the aircraft has yet to confirm the first.

class Settings {
  constructor(panel, onAdjust) {
    this.panel = panel;
    this.asked = {};
    panel.addEventListener("click", ({ target }) => {
      if (target.tagName !== "BUTTON") return;
      const { key } = target.parentElement.dataset;
      onAdjust({ [key]: target.value || this.stepped(key, target.nextElementSibling ? -1 : 1) });
    });
  }

  stepped(key, direction) {
    const { step, now, wrap = (value) => value } = STEPPERS[key];
    const recent = this.asked.key === key && performance.now() - this.asked.ms < ECHO_MS;
    const from = recent ? this.asked.value : this.decision.follow[key] ?? now(this.decision);
    const value = wrap((Math.round(from / step) + direction) * step);
    this.asked = { key, value, ms: performance.now() };
    return value;
  }

  show(decision) {
    this.decision = decision;
    const values = { ...decision.follow, authority: decision.authority };
    for (const button of this.panel.querySelectorAll(".choice button")) {
      button.setAttribute("aria-pressed", values[button.parentElement.dataset.key] === button.value);
    }
    for (const row of this.panel.querySelectorAll(".stepper")) {
      const { unit, styles } = STEPPERS[row.dataset.key];
      const [value, output] = [values[row.dataset.key], row.querySelector("output")];
      row.hidden = styles && !styles.includes(values.style);
      output.classList.toggle("unset", value == null);
      setText(output, value == null ? "as engaged" : `${Number(value.toFixed(1))}${unit}`);
    }
  }
}
