"use strict";
const $ = (id) => document.getElementById(id);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const sheet = JSON.parse($("data").textContent);
const total = sheet.rows.length;
const cell = (name) => sheet.rows[work.at][sheet.columns.indexOf(name)];
const CLASS_KEYS = "1234567890abcefhijklmnopqrtvwxyz"; // without d, g, s and u
const OWN = "own";

// `at` equals the number of rows once the last is done. `history` holds [row, earlier answer].
const work = { at: 0, answers: {}, history: [], source: "", pattern: sheet.cutouts ?? "", saved: true };
let revealed = false;

function stored(action) {
  try {
    action();
  } catch {
    $("volatile").hidden = false;
  }
}

function change(changes) {
  Object.assign(work, changes);
  stored(() => localStorage.setItem(sheet.key, JSON.stringify(work)));
  show();
}

function go(at) {
  revealed = false;
  change({ at: Math.max(0, Math.min(at, total)) });
}

// A skip keeps any answer that the row has.
function answer(text) {
  if (work.at === total) return;
  work.history.push([work.at, work.answers[work.at] ?? ""]);
  if (text) [work.answers[work.at], work.saved] = [text, false];
  go(work.at + 1);
}

function undo() {
  if (!work.history.length) return;
  const [row, earlier] = work.history.pop();
  [work.answers[row], work.saved] = [earlier, false];
  go(row);
}

function save() {
  const place = sheet.columns.indexOf("answer");
  const safe = (text) => (/^[-+=@\t\r]/.test(text) && isNaN(text) ? `'${text}` : text);
  const rows = sheet.rows.map((row, n) => row.map((c, k) => (k === place ? safe(work.answers[n] ?? "") : c)));
  const quoted = (text) => (text === "" || !isNaN(text) ? text : `"${text.replaceAll('"', '""')}"`);
  const lines = [sheet.columns, ...rows].map((row) => row.map(quoted).join(",") + "\n");
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  make("a", { href, download: sheet.name }).click();
  change({ saved: true });
}

function cutoutAddress() {
  const [ra, dec] = sheet.positions[work.at] ?? [];
  const own = { ra, dec, id: sheet.ids[work.at] };
  const values = [];
  const address = (work.source === OWN ? work.pattern : work.source).replace(/\{([^{}]+)\}/g, (_, name) => {
    values.push(Object.hasOwn(own, name) ? own[name] : cell(name));
    return encodeURIComponent(values.at(-1));
  });
  return values.some((value) => value == null) ? null : address;
}

function showCutout() {
  const say = (textContent) => $("frame").replaceChildren(make("p", { textContent }));
  if (work.at === total) return say(`That was the last. Save the sheet, and train with --answers ${sheet.name}`);
  if (!work.source || (work.source === OWN && !work.pattern)) {
    return say("Choose a source of images below. Its server will see each position; until then nothing is fetched.");
  }
  const src = cutoutAddress();
  if (!src) return say("This object lacks a value that the image's address needs.");
  if ($("frame").firstChild?.getAttribute("src") === src) return;
  const image = make("img", { src, alt: "Cutout" });
  image.onerror = () => image.isConnected && say(`No image came from ${src}`);
  $("frame").replaceChildren(image);
}

function showClasses() {
  const given = Object.values(work.answers).filter(Boolean);
  const classes = sheet.classes.length ? [...new Set([...sheet.classes, ...given])] : [];
  const buttons = classes.map((name, n) => {
    const button = make("button", { onclick: () => answer(name), ariaPressed: work.answers[work.at] === name });
    button.dataset.key = CLASS_KEYS[n] ?? "";
    button.append(make("kbd", { textContent: button.dataset.key.toUpperCase() }), name);
    return button;
  });
  $("classes").replaceChildren(...buttons);
  $("typed").value = classes.length ? "" : (work.answers[work.at] ?? "");
}

function show() {
  const done = Object.values(work.answers).filter(Boolean).length;
  const open = work.at < total;
  $("count").textContent = `${done} of ${total} answered`;
  Object.assign($("progress"), { value: done, max: total });
  $("save").classList.toggle("unsaved", !work.saved);
  $("title").textContent = open ? `${work.at + 1}. ${sheet.ids[work.at]}` : "Finished";
  $("source").value = work.source;
  $("pattern").hidden = $("use").hidden = work.source !== OWN;
  $("link").hidden = !(open && cell("sky"));
  if (open) $("link").href = cell("sky") ?? "";
  const short = (text) => (/\.\d{5}/.test(text) && !isNaN(text) ? String(Number(Number(text).toPrecision(7))) : text);
  const places = open ? [...sheet.shown, ...(revealed ? sheet.guessed : [])] : [];
  $("facts").replaceChildren();
  for (const place of places) {
    const [name, value] = [sheet.columns[place], short(sheet.rows[work.at][place])];
    $("facts").insertRow().append(make("th", { textContent: name }), make("td", { textContent: value }));
  }
  showClasses();
  showCutout();
}

const actions = {
  skip: () => answer(""),
  undo,
  save,
  back: () => go(work.at - 1),
  next: () => go(work.at + 1),
  reveal: () => ((revealed = !revealed), show()),
};
const KEYS = { s: "skip", u: "undo", d: "save", g: "reveal", arrowleft: "back", arrowright: "next" };
for (const [id, action] of Object.entries(actions)) $(id).onclick = action;
document.onkeydown = (event) => {
  if (event.target.matches("input") || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const button = $(KEYS[key]) ?? [...$("classes").children].find((each) => each.dataset.key === key);
  if (!button) return;
  event.preventDefault();
  button.click();
};
$("other").onsubmit = (event) => {
  event.preventDefault();
  if (sheet.classes.length) $("typed").blur();
  answer($("typed").value.trim());
};
$("source").onchange = () => ($("source").blur(), change({ source: $("source").value }));
$("images").onsubmit = (event) => {
  event.preventDefault();
  document.activeElement.blur();
  change({ pattern: $("pattern").value.trim() });
};
const load = () => stored(() => Object.assign(work, JSON.parse(localStorage.getItem(sheet.key))));
onstorage = () => (load(), show()); // the same page in another tab

const services = sheet.positions.some(Boolean) ? sheet.services : [];
for (const [name, pattern] of [...services, ["My own images", OWN]]) $("source").add(new Option(name, pattern));
$("typed").placeholder = sheet.classes.length ? "Another class" : "The value";
load();
$("pattern").value = work.pattern;
show();
