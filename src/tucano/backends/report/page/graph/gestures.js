// The mouse, the wheel and fingers: one pointer pans, two pinch, and one that stays put is a click.
const LONGEST_CLICK = 6, WHEEL_LINE = 20;
const gesture = { pointers: new Map(), item: null, travelled: 0 };

function pointOf(event) {
  const { left, top } = byId("window").getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

function pressPointer(event) {
  if (event.button) return;
  if (gesture.pointers.size) gesture.travelled = Infinity;
  else Object.assign(gesture, { item: event.target.closest("[role=button]")?.item, travelled: 0 });
  gesture.pointers.set(event.pointerId, pointOf(event));
  byId("canvas").setPointerCapture(event.pointerId);
}

function movePointer(event) {
  const from = gesture.pointers.get(event.pointerId), distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
  if (!from) return;
  const to = pointOf(event), other = [...gesture.pointers.values()].find((point) => point !== from);
  gesture.pointers.set(event.pointerId, to);
  gesture.travelled += distance(from, to);
  if (other) zoom(distance(to, other) / (distance(from, other) || 1), other.x, other.y);
  else pan(to.x - from.x, to.y - from.y);
}

function clickCanvas() {
  if (gesture.travelled > LONGEST_CLICK) return;
  if (gesture.item) activate(gesture.item);
  else closeDetails();
}

function turnWheel(event) {
  event.preventDefault();
  const step = event.deltaMode ? WHEEL_LINE : 1, { x, y } = pointOf(event);
  if (event.ctrlKey || event.metaKey) zoom(Math.exp((-event.deltaY * step) / 300), x, y);
  else pan(-event.deltaX * step, -event.deltaY * step);
}

function listenToGestures() {
  const release = (event) => gesture.pointers.delete(event.pointerId);
  fill(byId("canvas"), {
    pointerdown: pressPointer, pointermove: movePointer, pointerup: release, pointercancel: release,
    click: clickCanvas, wheel: turnWheel,
  });
}
