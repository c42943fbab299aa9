// Moves one control of a lab, and gives the time until the new prediction has been drawn.
async (lab, { index, value }) => {
  const ENTER = 13;
  const PATIENCE_MS = 60_000;
  const control = lab.firstElementChild.children[index];
  const menu = control.querySelector("select");
  const readout = control.querySelector(".widget-slider .widget-readout");
  const box = control.querySelector("input, textarea");
  const nextFrame = () => new Promise(requestAnimationFrame);

  // The plain call changes with every move, and is the last thing that a lab sends.
  const call = lab.lastElementChild;
  const answered = new Promise((done, fail) => {
    new MutationObserver(done).observe(call, { childList: true, subtree: true });
    setTimeout(() => fail(new Error("The lab did not answer.")), PATIENCE_MS);
  });

  // So that no move is timed behind the last one's tail.
  await nextFrame();
  await new Promise(requestIdleCallback);

  const started = performance.now();
  if (menu) {
    const entries = [...menu.options].map((entry) => decodeURIComponent(entry.dataset.value));
    menu.selectedIndex = entries.indexOf(value);
    menu.dispatchEvent(new Event("change", { bubbles: true }));
  } else if (readout) {
    readout.textContent = value;
    readout.dispatchEvent(new KeyboardEvent("keydown", { keyCode: ENTER, bubbles: true }));
  } else if (box.type === "checkbox") {
    box.dispatchEvent(new Event("click", { bubbles: true }));
  } else {
    box.value = value;
    box.dispatchEvent(new Event("change", { bubbles: true }));
  }
  await answered;
  await nextFrame(); // which draws the picture
  await nextFrame(); // which cannot begin until that is done
  const ms = performance.now() - started;
  return { ms, failure: lab.querySelector("pre[role=alert]")?.innerText ?? "" };
}
