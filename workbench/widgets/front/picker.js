const TITLES = ["run", "kind", "date", "chip", "total", "baseline", "candidate"];

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function render({ model, el }) {
  el.classList.add("wb-table", "wb-picker");
  const table = add(add(el, "div", { className: "wb-scroller" }), "table");
  const head = table.createTHead().insertRow();
  for (const title of TITLES) add(head, "th", { textContent: title });
  const body = table.createTBody();
  const foot = add(el, "div", { className: "wb-foot" });
  const hint = add(foot, "span");
  const compare = add(foot, "button", { textContent: "Back to the comparison" });
  compare.onclick = () => model.send({ action: "compare" });

  function addLine({ name, path, cells, unfolded, indented, opened, ...ticked }, line) {
    const send = (action, more) => model.send({ action, line, ...more });
    const row = add(body, "tr", { className: "wb-clickable", title: path, tabIndex: 0 });
    row.classList.toggle("wb-current", opened);
    row.onclick = (event) => event.target.closest("label, button") || send("open");
    row.onkeydown = (event) => event.key === "Enter" && event.target === row && send("open");
    const first = add(row, "td", { className: indented ? "wb-indented" : "" });
    if (unfolded !== null)
      add(first, "button", { textContent: unfolded ? "▾" : "▸", ariaLabel: `fold ${name}`, onclick: () => send("fold") });
    first.append(name);
    for (const text of cells) add(row, "td", { textContent: text });
    for (const side of ["baseline", "candidate"]) {
      add(add(add(row, "td"), "label"), "input", {
        type: "checkbox",
        ariaLabel: `${name} as ${side}`,
        checked: ticked[side] === 1,
        indeterminate: ticked[side] % 1 > 0,
        onchange: (event) => send(side, { ticked: event.target.checked }),
      });
    }
  }

  function draw() {
    const top = table.parentElement.scrollTop;
    body.replaceChildren();
    model.get("lines").forEach(addLine);
    table.parentElement.scrollTop = top;
    el.style.display = body.rows.length ? "" : "none";
    hint.textContent = model.get("hint");
    compare.hidden = !model.get("can_compare");
  }

  for (const trait of ["lines", "hint", "can_compare"]) model.on(`change:${trait}`, draw);
  draw();
}

export default { render };
