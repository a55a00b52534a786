// The keys. Only the items in view have elements, so Tab is led through the layout's own order.
const PAN_STEP = 80;

function pressOnCanvas(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { item } = event.target, step = event.shiftKey ? 4 * PAN_STEP : PAN_STEP;
  function open() {
    activate(item);
    if (!item.children) byId("details").focus({ preventScroll: true });
  }
  const next = event.key === "Tab" && nextItem(item, event.shiftKey);
  const action = {
    ArrowLeft: () => pan(step, 0), ArrowRight: () => pan(-step, 0),
    ArrowUp: () => pan(0, step), ArrowDown: () => pan(0, -step),
    PageUp: () => pan(0, 0.9 * camera.height), PageDown: () => pan(0, -0.9 * camera.height),
    "+": () => zoom(1.4), "=": () => zoom(1.4), "-": () => zoom(1 / 1.4),
    0: () => (fit(), focusItem(null)),
    Enter: item && open, " ": item && open,
    Tab: next && (() => focusItem(next)),
    // The way out of a long graph.
    Escape: item && !view.selected && (() => byId("view-buttons").querySelector(":not([hidden])").focus()),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

// Undefined beyond either end, where the focus leaves as it does anywhere.
function nextItem(item, isBackwards) {
  const { items } = view.layout;
  if (item) return items[items.indexOf(item) + (isBackwards ? -1 : 1)];
  return isBackwards ? undefined : (items.find((each) => isInView(each.shape)) ?? items[0]);
}

function pressAnywhere(event) {
  if (event.key === "Escape" && view.selected) {
    event.preventDefault(); // or the search would be cleared too
    closeDetails(view.openedFrom);
  } else if (event.key === "/" && event.target !== byId("search") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    byId("search").focus();
  }
}

function listenToKeyboard() {
  fill(byId("canvas"), { keydown: pressOnCanvas });
  addEventListener("keydown", pressAnywhere);
}
