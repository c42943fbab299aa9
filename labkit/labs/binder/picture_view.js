// Shows a lab's picture, and lights the cells that are linked to the chosen one.
// labkit/viz/canvas/links.py says what a link is.

const SECTION_BREAK = "<!-- section -->";
const CELLS = "path[data-shows], path[data-groups]";
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEYS = "Arrows move, Page Up and Page Down change picture, and Esc clears.";
const MOST_NAMED = 6;

// The links.

function parseLink(text) {
  const [, kind, place] = text.match(/^(.+) (-?\d[-\d.,]*)$/) ?? [text, text, ""];
  const spans = (place ? place.split(",") : []).map((part) => {
    const [first, last = first] = part.split("..").map(Number);
    return { first, last };
  });
  return { text, kind, spans };
}

function meet(one, other) {
  const overlaps = (span, axis) =>
    span.first <= other.spans[axis]?.last && other.spans[axis].first <= span.last;
  return one.kind === other.kind && one.spans.every(overlaps);
}

function arePartners(one, other) {
  return one.shows.some((link) => other.shows.some((own) => meet(link, own)));
}

function readCell(path) {
  const [shows, groups] = [path.dataset.shows, path.dataset.groups].map((list) =>
    list ? list.split(";").map(parseLink) : [],
  );
  const [x, y, width, height] = path.getAttribute("d").match(/-?\d+/g).map(Number);
  const links = [...shows, ...groups];
  return { path, grid: path.parentNode, x, y, width, height, shows, groups, links };
}

function markOf(group) {
  return /(thread|lane)$/.test(group.kind) ? "thread" : /bank$/.test(group.kind) ? "bank" : "group";
}

// The chosen cell's partners, and its groups with their members. Its partners add the links that it
// lacks: a cell of offsets gets its thread from the picture of threads.
function lights(chosen, cells) {
  const meeting = (link) => cells.filter((cell) => cell.links.some((own) => meet(link, own)));
  const known = new Set(chosen.links.map((link) => link.kind));
  const partners = cells.filter((cell) => arePartners(chosen, cell));
  const withBorrowed = (list) => {
    const borrowed = partners.flatMap((cell) => cell[list]).filter((link) => !known.has(link.kind));
    return [...new Map([...chosen[list], ...borrowed].map((link) => [link.text, link])).values()];
  };
  const same = new Set([...partners, ...withBorrowed("shows").flatMap(meeting)]);
  return {
    partners: [...same].filter((cell) => cell !== chosen),
    groups: withBorrowed("groups").map((link) => ({ link, members: meeting(link) })),
  };
}

// The marks, which are drawn over the grids.

function box({ x, y, width, height }, inset = 0) {
  const [wide, tall] = [Math.max(width - 2 * inset, 1), height - 2 * inset];
  return `M${x + inset} ${y + inset}h${wide}v${tall}h${-wide}z`;
}

const SHAPES = {
  veil: (cell) => box(cell),
  group: (cell) => box(cell),
  bank: (cell) => `M${cell.x} ${cell.y + cell.height - 2}h${cell.width}`,
  thread: (cell) => box(cell, 1),
  partner: (cell) => box(cell),
  halo: (cell) => box(cell, -4),
  cursor: (cell) => box(cell, -4),
};

function drawMarks(cellsByMark) {
  for (const [mark, shape] of Object.entries(SHAPES)) {
    const outlines = new Map();
    for (const cell of cellsByMark[mark] ?? []) {
      outlines.set(cell.grid, (outlines.get(cell.grid) ?? "") + shape(cell));
    }
    for (const [grid, outline] of outlines) {
      const markup = `<path class="labkit-mark labkit-${mark}" d="${outline}"/>`;
      grid.insertAdjacentHTML("beforeend", markup);
    }
  }
}

// The keys.

// The nearest cell in that direction: in the same grid if there is one, and else in another.
function neighbour(from, cells, [right, down]) {
  const origins = new Map();
  const onPage = ({ grid, x, y, width, height }) => {
    if (!origins.has(grid)) origins.set(grid, grid.getScreenCTM());
    const { a: scale, e: left, f: top } = origins.get(grid);
    const across = { start: left + scale * x, end: left + scale * (x + width) };
    const upright = { start: top + scale * y, end: top + scale * (y + height) };
    return right ? [across, upright] : [upright, across];
  };
  const [along, aside] = onPage(from);
  let [best, least] = [from, Infinity];
  for (const cell of cells) {
    const [ahead, beside] = onPage(cell);
    const gap = right + down > 0 ? ahead.start - along.end : along.start - ahead.end;
    const drift = Math.max(beside.start - aside.end, aside.start - beside.end);
    if (gap < -0.5 || (right && drift > 0)) continue;
    const offset = Math.abs(beside.start - aside.start);
    const cost = (cell.grid === from.grid ? 0 : 1e9) + 1e4 * Math.round(gap) + offset;
    if (cost < least) [best, least] = [cell, cost];
  }
  return best;
}

// The partner of `from` in the next grid or the one before, or else that grid's first cell.
function inOtherGrid(from, cells, step) {
  const grids = [...new Set(cells.map((cell) => cell.grid))];
  const grid = grids.at((grids.indexOf(from.grid) + step) % grids.length);
  const there = cells.filter((cell) => cell.grid === grid);
  return there.find((cell) => arePartners(from, cell)) ?? there[0];
}

// The widget.

function make(tag, className = "", textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

const add = (parent, ...element) => parent.appendChild(make(...element));

// In words, for a screen reader too. Each is framed like its marks, and so serves as their key.
function describe(cell, partners, groups) {
  const keys = groups.slice(0, MOST_NAMED).map(({ link }) => [markOf(link), link.text]);
  if (groups.length > MOST_NAMED) keys.push(["more", `and ${groups.length - MOST_NAMED} more`]);
  if (partners.length === 1) keys.push(["partner", `partner: ${partners[0].path.textContent}`]);
  if (partners.length > 1) keys.push(["partner", `${partners.length} partners`]);
  const framed = keys.flatMap(([mark, text]) => [" ", make("span", `labkit-key labkit-${mark}`, text)]);
  return [make("b", "", `${cell.path.textContent}.`), ...framed];
}

function render({ model, el }) {
  el.classList.add("labkit-picture");
  const page = add(el, "div");
  // The bar holds the focus, so that a redraw of the picture does not lose it.
  const bar = add(el, "div", "labkit-bar tex2jax_ignore mathjax_ignore");
  bar.tabIndex = 0;
  bar.setAttribute("role", "application");
  bar.setAttribute("data-lm-suppress-shortcuts", "true"); // JupyterLab would take the arrows
  const readout = add(bar, "div");
  readout.setAttribute("aria-live", "polite");
  readout.setAttribute("aria-atomic", "true");

  let sections = [];
  let chosen = null;
  let cells = null; // read when first needed, since most redraws never need them
  const allCells = () => (cells ??= [...page.querySelectorAll(CELLS)].map(readCell));
  const unfolded = () => allCells().filter(({ grid }) => !grid.closest("details:not([open])"));
  const hint = () => model.get("hint") || "Click a cell to light the cells that belong with it.";

  function choose(cell) {
    chosen = cell;
    page.querySelectorAll(".labkit-mark").forEach((mark) => mark.remove());
    if (!cell) return readout.replaceChildren(`${hint()} Or Tab to here, and use the arrow keys.`);

    const { partners, groups } = lights(cell, allCells());
    const marked = { group: [], bank: [], thread: [], partner: [cell, ...partners] };
    for (const { link, members } of groups) marked[markOf(link)].push(...members);
    const lit = new Set(Object.values(marked).flat());
    if (lit.size > 1) marked.veil = allCells().filter((other) => !lit.has(other));
    drawMarks({ ...marked, halo: [cell], cursor: [cell] });
    readout.replaceChildren(...describe(cell, partners, groups));
  }

  const press = () => model.send({ pressed: chosen.links.map((link) => link.text) });

  // An unchanged section stays as the user folded it. The same thing stays chosen, if it is there.
  function redraw() {
    const latest = model.get("value").split(SECTION_BREAK);
    while (page.children.length > latest.length) page.lastChild.remove();
    latest.forEach((markup, number) => {
      const section = page.children[number] ?? add(page, "div");
      if (markup !== sections[number]) section.innerHTML = markup;
    });
    [sections, cells] = [latest, null];
    bar.hidden = !page.querySelector(CELLS);
    bar.setAttribute("aria-label", `The picture's cells. ${hint()} Enter clicks. ${KEYS}`);
    const isSame = (cell) => cell.links[0].text === chosen.links[0].text;
    const same = chosen ? allCells().filter(isSame) : [];
    choose(same.find(({ x, y }) => x === chosen.x && y === chosen.y) ?? same[0] ?? null);
  }

  page.addEventListener("click", ({ target }) => {
    if (!target.closest("svg") || bar.hidden) return;
    choose(allCells().find((cell) => cell.path === target) ?? null);
    bar.focus({ preventScroll: true });
    if (chosen) press();
  });

  bar.addEventListener("keydown", (event) => {
    const { key } = event;
    const reachable = unfolded();
    const isPress = key === "Enter" || key === " ";
    const step = { PageUp: -1, PageDown: 1 }[key];
    if (event.ctrlKey || event.altKey || event.metaKey || !reachable.length) return;
    if (key === "Escape") choose(null);
    else if (!(key in ARROWS || step || isPress)) return;
    else if (!reachable.includes(chosen)) choose(reachable[0]);
    else if (isPress) press();
    else if (step) choose(inOtherGrid(chosen, reachable, step));
    else choose(neighbour(chosen, reachable, ARROWS[key]));
    chosen?.path.scrollIntoView({ block: "nearest", inline: "nearest" });
    event.preventDefault();
    event.stopPropagation();
  });

  model.on("change:value", redraw);
  redraw();

  if (!model.get("replaces")) return;
  const rule = add(document.head, "style", "", `.${model.get("replaces")} { display: none; }`);
  return () => rule.remove();
}

export default { render };
