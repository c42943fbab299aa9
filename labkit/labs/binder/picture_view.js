// Shows a lab's picture, and lights the cells that are linked to the chosen one.
// labkit/viz/canvas/links.py says what a link is.

const SECTION_BREAK = "<!-- section -->";
const CELLS = "path[data-shows], path[data-groups]";
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEYS = "Arrows move, Page Up and Page Down change picture, and Esc clears.";
const MOST_NAMED = 8;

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

// Each link of the chosen cell, with the cells that it lights. Its partners add what it does not
// know itself: a cell of offsets gets its thread from the picture of threads.
function lights(chosen, cells) {
  const meeting = (link) => cells.filter((cell) => cell.links.some((own) => meet(link, own)));
  const known = new Set(chosen.links.map((link) => link.kind));
  const partners = cells.filter((cell) =>
    cell.shows.some((own) => chosen.shows.some((link) => meet(link, own))),
  );
  const withBorrowed = (list) => {
    const borrowed = partners.flatMap((cell) => cell[list]).filter((link) => !known.has(link.kind));
    return [...new Map([...chosen[list], ...borrowed].map((link) => [link.text, link])).values()];
  };
  const same = withBorrowed("shows").map((link) => ({ link, mark: "partner", lit: meeting(link) }));
  const groups = withBorrowed("groups").map((link) => ({
    link,
    mark: markOf(link),
    lit: meeting(link),
  }));
  return [...groups, ...same];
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
  halo: (cell) => box(cell, -2),
  cursor: (cell) => box(cell, -2),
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
  const isPartner = (cell) => cell.shows.some((own) => from.shows.some((link) => meet(link, own)));
  return there.find(isPartner) ?? there[0];
}

// The widget.

function add(parent, tag, className = "", textContent = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent }));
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

    const marked = { halo: [cell], cursor: [cell] };
    const named = [];
    for (const { link, mark, lit } of lights(cell, allCells())) {
      const others = lit.filter((other) => other !== cell);
      marked[mark] = new Set([...(marked[mark] ?? []), ...others]);
      if (others.length || mark !== "partner") named.push({ mark, text: link.text });
    }
    const lit = new Set(Object.values(marked).flatMap((some) => [...some]));
    if (lit.size > 1) marked.veil = allCells().filter((other) => !lit.has(other));
    drawMarks(marked);

    readout.replaceChildren();
    add(readout, "b", "", `${cell.path.textContent}. `);
    for (const { mark, text } of named.slice(0, MOST_NAMED)) {
      add(readout, "span", `labkit-key labkit-${mark}`, text);
      readout.append(" ");
    }
    if (named.length > MOST_NAMED) readout.append(`and ${named.length - MOST_NAMED} more`);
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
