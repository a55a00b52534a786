// Pans and zooms, and keeps elements only for the shapes that are in view.
const BAND_HEIGHT = 400, MARGIN = 24;
const SMALLEST_SCALE = 0.12, LARGEST_SCALE = 3, SMALLEST_WITH_TEXT = 0.25;

// `bands` lists the shapes at each height of the scene, and `drawn` maps a shape to its element.
const camera = { x: 0, y: 0, scale: 1, width: 0, height: 0, bands: [], drawn: new Map() };
const bandAt = (y) => Math.max(Math.floor(y / BAND_HEIGHT), 0);

function eraseShapes() {
  for (const element of camera.drawn.values()) element.remove();
  camera.drawn.clear();
}

function setShapes(shapes) {
  eraseShapes();
  camera.bands = [];
  for (const shape of shapes) {
    for (let band = bandAt(shape.top); band <= bandAt(shape.bottom); band++) (camera.bands[band] ??= []).push(shape);
  }
}

function shapesInView() {
  const { x, y, scale, width, height } = camera, found = new Set();
  const [left, right] = [(-MARGIN - x) / scale, (width + MARGIN - x) / scale];
  const [top, bottom] = [(-MARGIN - y) / scale, (height + MARGIN - y) / scale];
  for (const band of camera.bands.slice(bandAt(top), bandAt(bottom) + 1)) {
    for (const shape of band ?? []) {
      if (shape.right >= left && shape.left <= right && shape.bottom >= top && shape.top <= bottom) found.add(shape);
    }
  }
  return found;
}

function drawView() {
  const wanted = shapesInView();
  for (const [shape, element] of camera.drawn) {
    // An element that is removed would take the focus or a touch with it.
    if (wanted.has(shape) || element === document.activeElement || gesture.pointers.size && element.item === gesture.item) continue;
    element.remove();
    camera.drawn.delete(shape);
  }
  for (const shape of wanted) {
    if (camera.drawn.has(shape)) continue;
    camera.drawn.set(shape, byId(shape.layer).appendChild(shape.draw()));
    markShape(shape);
  }
}

// Some of the graph always stays in view.
function moveCamera(x, y, scale = camera.scale) {
  const within = (offset, size, room) => Math.min(Math.max(offset, 2 * MARGIN - size * scale), room - 2 * MARGIN);
  Object.assign(camera, { x: within(x, view.layout.width, camera.width), y: within(y, view.layout.height, camera.height), scale });
  byId("scene").setAttribute("transform", `translate(${camera.x} ${camera.y}) scale(${scale})`);
  byId("scene").classList.toggle("far", scale < SMALLEST_WITH_TEXT);
  drawView();
}

const pan = (right, down) => moveCamera(camera.x + right, camera.y + down);

function zoom(factor, x = camera.width / 2, y = camera.height / 2) {
  const scale = Math.min(Math.max(camera.scale * factor, SMALLEST_SCALE), LARGEST_SCALE);
  const change = scale / camera.scale;
  moveCamera(x - (x - camera.x) * change, y - (y - camera.y) * change, scale);
}

function measureCanvas() {
  const { width, height } = byId("window").getBoundingClientRect();
  Object.assign(camera, { width, height });
}

function centreOn({ left, right, top, bottom }, scale = camera.scale) {
  moveCamera((camera.width - (left + right) * scale) / 2, (camera.height - (top + bottom) * scale) / 2, scale);
}

function isInView({ left, right, top, bottom }) {
  const { x, y, scale, width, height } = camera;
  return x + left * scale >= 0 && x + right * scale <= width && y + top * scale >= 0 && y + bottom * scale <= height;
}

const bringIntoView = (shape) => (isInView(shape) ? drawView() : centreOn(shape));
