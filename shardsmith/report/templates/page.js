// The page is whole without this script, which adds the values under the pointer and Copy.
// It sets only textContent, so no name from the data is ever read as markup.
"use strict";

const tip = document.getElementById("tip");
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const records = (count) => `${count.toLocaleString("en")} record${count === 1 ? "" : "s"}`;

function showTip(text, x, y) {
  if (tip.textContent !== text) tip.textContent = text;
  const { width, height } = tip.getBoundingClientRect();
  const left = clamp(x - width / 2, 6, document.documentElement.clientWidth - width - 6);
  const top = y - height - 10 < 0 ? y + 28 : y - height - 10;
  tip.style.translate = `${left}px ${top}px`;
}

function showTipAbove(element, text) {
  const box = element.getBoundingClientRect();
  showTip(text, box.left + box.width / 2, box.top);
}

function hideTip() {
  tip.textContent = "";
}

function cellText(count, row, column, total) {
  if (!row) return `${records(count)}\n${column}`;
  const share = total ? `\n${((100 * count) / total).toFixed(1)}% of the row` : "";
  return `${records(count)}\n${row} · ${column}${share}`;
}

function tableCellText(cell) {
  const countIn = (each) => Number(each.textContent.replaceAll(",", ""));
  const row = cell.parentElement;
  const column = cell.closest("table").rows[0].cells[cell.cellIndex].dataset.tip;
  return cellText(countIn(cell), row.dataset.name, column, countIn(row.lastElementChild));
}

function explain(event) {
  if (event.target.closest(".plot")) return;
  const cell = event.target.closest(".heat tbody td:not(.total)");
  const tipped = event.target.closest("[data-tip]");
  if (cell) showTipAbove(cell, tableCellText(cell));
  else if (tipped) showTipAbove(tipped, tipped.dataset.tip);
  else hideTip();
}

function makeReadable(plot) {
  const { rows, columns, cells } = JSON.parse(plot.dataset.grid);
  const cursor = Object.assign(document.createElement("i"), { className: "cursor" });
  const moves = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
  let [row, column] = [0, 0];

  function moveTo(toRow, toColumn) {
    row = clamp(Math.floor(toRow), 0, rows.length - 1);
    column = clamp(Math.floor(toColumn), 0, columns.length - 1);
    Object.assign(cursor.style, {
      top: `${(100 * row) / rows.length}%`,
      left: `${(100 * column) / columns.length}%`,
      height: `${100 / rows.length}%`,
      width: `${100 / columns.length}%`,
    });
    plot.append(cursor);
    const total = cells[row].reduce((sum, count) => sum + count);
    showTipAbove(cursor, cellText(cells[row][column], rows[row], columns[column], total));
  }

  function point({ clientX, clientY }) {
    const { top, left, height, width } = plot.getBoundingClientRect();
    moveTo(((clientY - top) / height) * rows.length, ((clientX - left) / width) * columns.length);
  }

  function leave() {
    cursor.remove();
    hideTip();
  }

  plot.addEventListener("pointermove", point);
  plot.addEventListener("click", point);
  plot.addEventListener("pointerleave", leave);
  plot.addEventListener("blur", leave);
  plot.addEventListener("keydown", (event) => {
    if (!(event.key in moves)) return;
    event.preventDefault();
    const stride = cursor.isConnected ? (event.shiftKey ? 10 : 1) : 0;
    moveTo(row + moves[event.key][0] * stride, column + moves[event.key][1] * stride);
  });
}

function makeCopier(button) {
  const code = button.parentElement.querySelector("code");
  button.hidden = false;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // a viewer may forbid the clipboard
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

document.querySelectorAll(".plot").forEach(makeReadable);
document.querySelectorAll(".command button").forEach(makeCopier);
document.body.addEventListener("pointerover", explain);
document.body.addEventListener("focusin", explain);
addEventListener("scroll", hideTip, { passive: true });
addEventListener("keydown", (event) => event.key === "Escape" && hideTip());
