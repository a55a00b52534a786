// Gives the boxes of sorted rows their `x`, by the method of Brandes and Köpf: boxes are joined
// into upright blocks from each of the four corners, and the four results are balanced.
const BOX_GAP = 22, BEND_GAP = 12;

function placeRows(rows) {
  rows.forEach(markYielding);
  const boxes = rows.flat(), results = [];
  for (const [order, side, end] of [[rows, "up", "from"], [[...rows].reverse(), "down", "to"]]) {
    for (const sign of [1, -1]) {
      const turned = sign > 0 ? order : order.map((row) => [...row].reverse());
      joinBlocks(turned, side, end);
      packBlocks(turned);
      const xs = boxes.map((box) => box.block.x);
      results.push({ sign, xs, width: greatest(xs, Number) });
    }
  }
  const width = Math.min(...results.map((result) => result.width));
  boxes.forEach((box, i) => {
    const [, left, right] = results.map(({ sign, xs }) => (sign > 0 ? xs[i] : width - xs[i])).sort((a, b) => a - b);
    box.x = (left + right) / 2;
  });
}

// A link that crosses the middle of a long edge may not be upright, so that the long one can be.
function markYielding(row) {
  let left = -1, waiting = [];
  function mark(right) {
    for (const link of waiting) link.yields = link.from.place < left || link.from.place > right;
    [left, waiting] = [right, []];
  }
  for (const box of row) {
    if (box.isBend && box.up[0].from.isBend) mark(box.up[0].from.place);
    else for (const link of box.up) waiting.push(link);
  }
  mark(Infinity);
}

// Each box joins the block of its middle neighbour in the row before, unless blocks would cross.
function joinBlocks(rows, side, end) {
  for (const row of rows) {
    let taken = -1;
    row.forEach((box, turn) => {
      const links = [...box[side]].sort((a, b) => a[end].turn - b[end].turn);
      const middle = [links[(links.length - 1) >> 1], links[links.length >> 1]];
      const link = middle.find((link) => link && !link.yields && link[end].turn > taken);
      if (link) taken = link[end].turn;
      box.turn = turn;
      box.block = link ? link[end].block : { x: 0, next: [], waiting: 0 };
    });
  }
}

function packBlocks(rows) {
  for (const row of rows) {
    for (let i = 1; i < row.length; i++) {
      const [a, b] = [row[i - 1], row[i]];
      a.block.next.push([b.block, (a.width + b.width) / 2 + (a.item || b.item ? BOX_GAP : BEND_GAP)]);
      b.block.waiting++;
    }
  }
  const order = [...new Set(rows.flat().map((box) => box.block))].filter((block) => !block.waiting);
  for (const block of order) {
    for (const [next, distance] of block.next) {
      next.x = Math.max(next.x, block.x + distance);
      if (!--next.waiting) order.push(next);
    }
  }
  for (const block of order.reverse()) {
    if (block.next.length) block.x = block.next.reduce((x, [next, distance]) => Math.min(x, next.x - distance), Infinity);
  }
}
