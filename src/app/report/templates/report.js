// Lists, filters and opens the runs. The filters are kept in the address, so Back and a reload find them again.
const PAGE = 100;
const MAX_PRINTED = 1000;
const SEVERITIES = ["critical", "high", "medium", "low"];
const OUTCOMES = ["rejected", "failed", "escalated", "error", "not_evaluated", "allowed", "passed"];
const byId = (id) => document.getElementById(id);
const form = byId("filters");
const { runs, folder } = JSON.parse(byId("index").textContent);
runs.forEach((run, number) => Object.assign(run, { number }));
const hasPassed = (run) => ["allowed", "passed"].includes(run.outcome);
const rank = (run) => OUTCOMES.indexOf(run.outcome) * 10 + SEVERITIES.indexOf(run.severity);
const worstFirst = runs.toSorted((a, b) => rank(a) - rank(b));
// The report's writer has escaped all text in it.
const markup = (run) => byId(`run-${run.number}`).textContent;
const escaped = (text) => text.replace(/["&'<>]/g, (character) => `&#${character.charCodeAt(0)};`);
let matching = [];

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

// What was said and called, without the labels around it.
function searchText(run) {
  if (run.text === undefined) {
    const texts = [...markup(run).matchAll(/<(pre|code)[^>]* data-text>(.*?)<\/\1>/gs)].map((found) => found[2]);
    const said = texts.join("\n").replace(/<small.*?<\/small>|<[^>]*>/gs, "");
    run.text = `${escaped(`${run.case} ${run.about}`)}\n${said}`.toLowerCase();
  }
  return run.text;
}

function copyButton(name, text) {
  const button = make("button", {}, name);
  const say = (outcome) => () => (button.textContent = `${name}: ${outcome}`);
  button.onclick = () => navigator.clipboard.writeText(text()).then(say("done"), say("not allowed"));
  return button;
}

function editorLink({ file, line }) {
  if (!file || file === "stdin" || file.startsWith("built-in")) return file;
  const path = (/^(\/|[A-Za-z]:)/.test(file) ? file : `${folder}/${file}`).replaceAll("\\", "/");
  const href = `vscode://file/${path.replace(/^\//, "").split("/").map(encodeURIComponent).join("/")}:${line}`;
  return make("a", { href }, `${file}:${line}`);
}

function card(run) {
  const tag = make("span", { className: `tag ${run.outcome}` }, run.outcome.replace("_", " "));
  const severity = run.outcome === "failed" && make("small", {}, ` ${run.severity}`);
  const about = make("bdi", { className: "quiet" }, run.about);
  const summary = make("summary", {}, tag, severity, " ", make("b", {}, make("bdi", {}, run.case)), " ", about);
  const element = make("details", { className: "card" }, summary);
  element.ontoggle = () => {
    if (element.childElementCount > 1) return;
    const body = make("div", { innerHTML: markup(run) });
    const buttons = [copyButton("Copy id", () => run.case), copyButton("Copy text", () => body.innerText)];
    element.append(body, make("p", { className: "actions quiet" }, ...buttons, editorLink(run)));
  };
  return element;
}

function expand(element) {
  element.ontoggle();
  element.open = true;
}

function showMore(count = PAGE) {
  const from = byId("rows").childElementCount;
  byId("rows").append(...matching.slice(from, from + count).map(card));
  const shown = byId("rows").childElementCount;
  byId("shown").textContent = `${shown} of ${matching.length} shown. j and k move through them, and / searches.`;
  byId("more").hidden = shown === matching.length;
}

let listed;
function listByTheAddress() {
  if (listed === location.search) return;
  listed = location.search;
  const query = new URLSearchParams(location.search);
  for (const control of form.elements) control.value = query.get(control.name) ?? "";
  const wanted = escaped(form.elements.q.value.trim()).toLowerCase();
  const isChosen = (run) => ["outcome", "severity", "bucket"].every((name) => ["", run[name]].includes(form.elements[name].value));
  const only = runs[query.get("run")];
  matching = only ? [only] : worstFirst.filter((run) => isChosen(run) && (!wanted || searchText(run).includes(wanted)));
  byId("rows").replaceChildren();
  showMore();
  if (only) expand(byId("rows").firstChild);
}

function go(pairs, isNewStep) {
  const address = `${location.pathname}?${new URLSearchParams(pairs.filter(([, value]) => value !== ""))}`;
  history[isNewStep ? "pushState" : "replaceState"](null, "", address);
  listByTheAddress();
}

function step(direction) {
  const current = document.activeElement.closest("details.card");
  if (current && !current.nextSibling) showMore();
  const next = current ? (direction > 0 ? current.nextSibling : current.previousSibling) : byId("rows").firstChild;
  if (!next) return;
  if (current) current.open = false;
  expand(next);
  next.firstChild.focus();
  next.firstChild.scrollIntoView({ block: "start" });
}

// With more runs than pixels, a bar stands for the worst of several.
function drawTimeline() {
  const canvas = byId("timeline");
  canvas.width = canvas.clientWidth;
  const size = Math.ceil(runs.length / Math.max(1, canvas.width / 3));
  const bars = [];
  runs.forEach((run, at) => {
    const bar = Math.floor(at / size);
    if (!bars[bar] || rank(run) < rank(bars[bar])) bars[bar] = run;
  });
  const [width, slowest] = [canvas.width / bars.length, Math.max(...bars.map((run) => run.ms))];
  const pen = canvas.getContext("2d");
  const colours = { passed: "--good", allowed: "--good", escalated: "--wait", not_evaluated: "--wait" };
  bars.forEach((run, at) => {
    const height = slowest ? 12 + (52 * run.ms) / slowest : 64;
    pen.fillStyle = getComputedStyle(canvas).getPropertyValue(colours[run.outcome] ?? "--bad");
    pen.fillRect(at * width, 64 - height, width - 1, height);
  });
  const under = (event) => bars[Math.floor(event.offsetX / width)] ?? bars.at(-1);
  canvas.onpointermove = (event) => {
    const run = under(event);
    canvas.title = byId("tooltip").textContent = `${run.case}: ${run.outcome}, ${run.ms} ms. ${run.about}`;
  };
  canvas.onclick = (event) => go([["run", under(event).number]], true);
}

for (const name of ["outcome", "severity", "bucket"]) {
  const values = [...new Set(worstFirst.map((run) => run[name]))].filter(Boolean);
  form.elements[name].append(new Option("Any", ""), ...values.map((value) => new Option(value.replace("_", " "), value)));
}
// A search is one step back, and not one for each letter.
form.oninput = ({ target }) => go([...new FormData(form)], target.name !== "q" || !new URLSearchParams(listed).has("q"));
form.onsubmit = (event) => event.preventDefault();
byId("more").onclick = () => showMore();
addEventListener("popstate", listByTheAddress);
addEventListener("resize", drawTimeline);
addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || !["j", "k", "/"].includes(event.key)) return;
  event.preventDefault();
  if (event.key === "/") form.elements.q.focus();
  else step(event.key === "j" ? 1 : -1);
});
addEventListener("beforeprint", () => {
  showMore(Math.max(0, MAX_PRINTED - byId("rows").childElementCount));
  [...byId("rows").children].forEach((element, at) => hasPassed(matching[at]) || expand(element));
  document.querySelectorAll("details[open] .call details").forEach((folded) => (folded.open = true));
});
listByTheAddress();
drawTimeline();
