// The connection, the state and the three buttons. What is shown is only ever what the aircraft
// has said, and it is marked as soon as it is old.

const SILENT_MS = 1500;
const GIVE_UP_MS = 6000;
const STALLED_S = 1;

let socket = null;
let state = null;
let heardMs = -Infinity;
let triedMs = -Infinity;
let decidedAtS = 0;
let toastTimer;

const video = new Video($("video"), (frame, box) => send({ do: "select", frame, box }));
const plan = new Plan($("plan"));
const settings = new Settings($("settings"), (change) => send({ do: "adjust", change }));
const isOnline = () => socket?.readyState === WebSocket.OPEN && performance.now() - heardMs < SILENT_MS;

function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 4000);
}

function send(command) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ ...command, at: state?.at }));
  if (!isOnline()) toast("No connection: that may not arrive. Use the mode switch.");
}

function connect() {
  socket?.close();
  triedMs = performance.now();
  const own = new WebSocket(`${location.origin.replace("http", "ws")}/live${location.search}`);
  own.binaryType = "arraybuffer";
  own.onmessage = ({ data }) => {
    if (own !== socket) return;
    if (typeof data === "string") hear(JSON.parse(data));
    else video.receive(data).finally(() => own.send('{"do":"seen"}'));
  };
  socket = own;
}

function hear(message) {
  if (message.refused) {
    settings.asked = {};
    return toast(message.refused);
  }
  const { decision } = message;
  if (decision?.time_s !== state?.decision?.time_s) decidedAtS = message.at;
  [state, heardMs] = [message, performance.now()];
  if (decision) {
    video.unusual = new Set(decision.notes.unusual.map(([id]) => id));
    plan.draw(decision, video.unusual);
    settings.show(decision);
    showFigures(decision);
    const warnings = new Set([...decision.notes.problems, ...decision.warnings]);
    warnings.delete(decision.reason);
    $("warnings").replaceChildren(...[...warnings].map((text) => textElement("li", text)));
  }
  showStatus();
}

function showStatus() {
  const decision = state?.decision;
  let [mode, label, reason] = ["offline", "Offline", "No connection to the aircraft. Retrying"];
  if (!decision && performance.now() < GIVE_UP_MS) [mode, label, reason] = ["standby", "Connecting", ""];
  else if (isOnline() && (!decision || state.at - decidedAtS > STALLED_S)) {
    [label, reason] = ["Stalled", "The service is not deciding. Use the mode switch"];
  } else if (isOnline()) {
    ({ mode, reason } = decision);
    label = mode === "follow" ? { follow: "Following", look: "Looking" }[decision.authority] ?? mode : mode;
  }
  document.body.dataset.mode = mode;
  setText($("mode"), label);
  setText($("reason"), reason);
  const live = decision && mode !== "offline";
  $("settings").disabled = !live;
  $("engage").disabled = !live || !decision.selected || ["follow", "hold"].includes(mode);

  let notice = decision?.selected ? "" : "Tap the subject, or drag a box round it";
  if (state?.paused) notice = "Video slowed: the processor is busy";
  if (video.stale) notice = video.picture ? "No live picture" : "Waiting for a picture";
  $("stage").classList.toggle("stale", video.stale);
  $("notice").hidden = !notice;
  setText($("notice"), notice);
}

function tend() {
  const quietMs = performance.now() - Math.max(heardMs, triedMs);
  const closed = !socket || socket.readyState === WebSocket.CLOSED;
  if (document.hidden) socket?.close(); // Spares the aircraft's processor and the link.
  else if (quietMs > (closed ? 1000 : GIVE_UP_MS)) connect();
  showStatus();
}

for (const name of ["engage", "stop", "cancel"]) $(name).onclick = () => send({ do: name });
addEventListener("keydown", ({ key }) => key === "Escape" && send({ do: "stop" }));
setInterval(tend, 250);
tend();
