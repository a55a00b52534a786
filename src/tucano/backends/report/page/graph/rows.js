// Sorts the boxes of one level into rows, and leads its edges through them.
// All edges from one source are a net, which passes each row once however many it reaches.
const FREE_BENDS = 3000, BENDS_FOR_A_BOX = 4;

const newBox = (width, height, fields) => ({ width, height, row: 0, up: [], down: [], arriving: new Map(), ...fields });

// Returns the rows. Fills `level.links`, each of which joins two neighbouring rows or is a detour.
function makeRows(level) {
  const rows = Array.from({ length: assignRows(level) }, () => []);
  for (const box of [...level.entries.values(), ...level.boxes, ...level.exits.values()]) rows[box.row].push(box);
  for (const net of level.nets.values()) net.span = greatest([...net.to], (box) => box.row) - net.from.row;
  let bends = FREE_BENDS + BENDS_FOR_A_BOX * level.boxes.length;
  for (const net of largestFirst([...level.nets.values()], (net) => -net.span)) {
    bends -= net.span - 1;
    addLinks(level, net, bends >= 0 ? rows : null);
  }
  untangle(rows);
  return rows;
}

// Returns the number of rows.
function assignRows({ boxes, entries, exits, nets, mostInRow = Infinity }) {
  const readers = new Map(boxes.map((box) => [box, []])), sources = new Map();
  for (const { from, to } of nets.values()) {
    for (const box of to) {
      readers.get(from)?.push(box);
      sources.set(box, (sources.get(box) ?? 0) + 1);
    }
  }
  for (const box of boxes) box.row = entries.size ? 1 : 0;
  // Takes the first row with room, from this one on in this direction.
  const counts = [];
  function enter(box, row, step) {
    while (counts[row] >= mostInRow) row += step;
    counts[(box.row = row)] = (counts[row] ?? 0) + 1;
  }
  for (const box of boxes) {
    enter(box, box.row, 1);
    for (const reader of readers.get(box)) reader.row = Math.max(reader.row, box.row + 1);
  }
  const end = greatest(boxes, (box) => box.row) + 1;
  for (const exit of exits.values()) exit.row = end;
  // A box moves down to its first reader, unless that would make its edges longer in all.
  for (const box of [...boxes].reverse()) {
    const below = readers.get(box);
    if (below.length < (sources.get(box) ?? 1)) continue;
    counts[box.row]--;
    enter(box, below.reduce((row, reader) => Math.min(row, reader.row), end) - 1, -1);
  }
  return exits.size ? end + 1 : end;
}

// Without `rows` to bend in, a long edge takes a detour along the level's side.
function addLinks(level, net, rows) {
  function link(from, to) {
    const added = { from, to, net, isDetour: to.row > from.row + 1 };
    level.links.push(added);
    to.arriving.set(net.source, added);
    if (added.isDetour) return;
    from.down.push(added);
    to.up.push(added);
  }
  const trunk = [net.from];
  while (rows && trunk.length < net.span) {
    const bend = newBox(0, 0, { row: net.from.row + trunk.length, isBend: true });
    rows[bend.row].push(bend);
    link(trunk.at(-1), bend);
    trunk.push(bend);
  }
  for (const box of net.to) link(rows ? trunk[box.row - net.from.row - 1] : net.from, box);
}

// Moves each box to the mean place of its neighbours, so that few edges cross.
function untangle(rows) {
  const number = (row) => row.forEach((box, place) => (box.place = place));
  const placeOf = (box, link, side) => box.place + portOffset(box, link, side) / (box.width + 1);
  const above = (box) => box.up.map((link) => placeOf(link.from, link, "exits"));
  const below = (box) => box.down.map((link) => placeOf(link.to, link, "entries"));
  rows.forEach(number);
  const upwards = [...rows].reverse();
  for (const [order, neighbours] of [[rows, above], [upwards, below], [rows, above], [upwards, below]]) {
    for (const row of order) {
      if (row.length < 2) continue;
      for (const box of row) {
        const places = neighbours(box);
        box.pull = places.length ? sum(places, Number) / places.length : null;
      }
      // One without neighbours on that side keeps its place.
      const moved = row.filter((box) => box.pull !== null).sort((a, b) => a.pull - b.pull).reverse();
      row.forEach((box, place) => box.pull === null || (row[place] = moved.pop()));
      number(row);
    }
  }
}

// How far from its middle a link meets a box: an open group has a port for each net.
const portOffset = (box, link, side) => (box.level ? box.level[side].get(link.net.source).x - box.width / 2 : 0);
