// Builds the list from the embedded results. Their text only ever goes into text nodes.
const PAGE = 100;
const MAX_PRINTED = 1000;
const RANKS = ["critical", "high", "medium", "low", "error", "not_evaluated", "passed"];
const byId = (id) => document.getElementById(id);
const { results, provenance } = JSON.parse(byId("data").textContent);
const label = (row) => row.severity ?? row.status;
const worstFirst = results.toSorted((a, b) => RANKS.indexOf(label(a)) - RANKS.indexOf(label(b)));
let matching = [];

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const tag = (status, text) => make("span", { className: `tag ${status}` }, text.replace("_", " "));

function highlighted(row) {
  const spans = row.checks.filter(({ claim }) => claim).map(({ claim }) => [row.reply.indexOf(claim), claim.length]);
  const parts = [];
  let from = 0;
  for (const [at, length] of spans.sort((a, b) => a[0] - b[0])) {
    if (at < from) continue;
    parts.push(row.reply.slice(from, at), make("mark", {}, row.reply.slice(at, at + length)));
    from = at + length;
  }
  return make("pre", { className: "untrusted" }, ...parts, row.reply.slice(from));
}

function copyButton(name, text) {
  const button = make("button", { className: "small" }, name);
  const say = (outcome) => () => (button.textContent = `${name}: ${outcome}`);
  button.onclick = () => navigator.clipboard.writeText(text).then(say("done"), say("not allowed"));
  return button;
}

function editorLink({ file, line }) {
  if (!file || file === "stdin" || file.startsWith("built-in")) return file;
  const path = (/^(\/|[A-Za-z]:)/.test(file) ? file : `${provenance.folder}/${file}`).replaceAll("\\", "/");
  const href = `vscode://file/${path.replace(/^\//, "").split("/").map(encodeURIComponent).join("/")}:${line}`;
  return make("a", { href }, `${file}:${line}`);
}

function describe(check) {
  const side = (name, text) => make("div", {}, make("small", {}, name), make("pre", {}, text));
  const head = make("p", {}, tag(check.status, check.status), " ", make("code", {}, check.name));
  const sides = make("div", { className: "columns" }, side("Expected", check.expected), side("Actual", check.actual));
  return make("div", { className: "finding" }, head, sides, make("p", { className: "quiet" }, `Fix: ${check.hint}`));
}

function fill(card, row) {
  if (card.childElementCount > 1) return;
  const passed = row.checks.filter(({ status }) => status === "passed").map(({ name }) => name);
  const parts = [
    row.error && make("p", { className: "notice bad" }, row.error),
    row.request?.inputs?.user && make("p", {}, make("small", {}, "Asked: "), String(row.request.inputs.user)),
    row.reply && highlighted(row),
    ...row.checks.filter(({ status }) => status !== "passed").map(describe),
    passed.length && make("p", { className: "quiet" }, `Passed: ${passed.join(", ")}`),
    make("p", { className: "quiet" }, copyButton("Copy id", row.case), copyButton("Copy JSON", JSON.stringify(row, null, 2)), editorLink(row)),
  ];
  card.append(...parts.filter(Boolean));
}

function card(row) {
  const about = make("span", { className: "quiet" }, row.description || row.reason);
  const element = make("details", { className: "card" }, make("summary", {}, tag(row.status, label(row)), " ", make("b", {}, row.case), " ", about));
  element.expand = () => {
    fill(element, row);
    element.open = true;
  };
  element.ontoggle = () => fill(element, row);
  return element;
}

function showMore(count = PAGE) {
  const from = byId("rows").childElementCount;
  byId("rows").append(...matching.slice(from, from + count).map(card));
  const shown = byId("rows").childElementCount;
  byId("shown").textContent = `${shown} of ${matching.length} shown. j and k move through them.`;
  byId("more").hidden = shown === matching.length;
}

function filter(only) {
  const [search, status, severity, bucket] = ["search", "status", "severity", "bucket"].map((id) => byId(id).value);
  const fits = (row) =>
    (!status || row.status === status) &&
    (!severity || row.severity === severity) &&
    (!bucket || (row.status === "failed" && row.checks[0].bucket === bucket)) &&
    `${row.case} ${row.description} ${row.reason} ${row.reply}`.toLowerCase().includes(search.toLowerCase());
  matching = only ? [only] : worstFirst.filter(fits);
  byId("rows").replaceChildren();
  showMore();
  if (only) byId("rows").firstChild.expand();
}

function step(direction) {
  const current = document.activeElement.closest("details");
  if (current && !current.nextSibling) showMore();
  const next = current ? (direction > 0 ? current.nextSibling : current.previousSibling) : byId("rows").firstChild;
  if (!next) return;
  if (current) current.open = false;
  next.expand();
  next.firstChild.focus();
  next.scrollIntoView({ block: "nearest" });
}

// With more results than pixels, a bar stands for the worst of several.
function drawTimeline() {
  const canvas = byId("timeline");
  canvas.width = canvas.clientWidth;
  const size = Math.ceil(results.length / Math.max(1, canvas.width / 3));
  const bars = [];
  results.forEach((row, at) => {
    const bar = Math.floor(at / size);
    if (!bars[bar] || RANKS.indexOf(label(row)) < RANKS.indexOf(label(bars[bar]))) bars[bar] = row;
  });
  const [width, slowest] = [canvas.width / bars.length, Math.max(...bars.map((row) => row.duration_ms))];
  const [pen, colours] = [canvas.getContext("2d"), { passed: "--good", not_evaluated: "--wait" }];
  bars.forEach((row, at) => {
    const height = slowest ? 12 + (52 * row.duration_ms) / slowest : 64;
    pen.fillStyle = getComputedStyle(canvas).getPropertyValue(colours[row.status] ?? "--bad");
    pen.fillRect(at * width, 64 - height, width - 1, height);
  });
  const under = (event) => bars[Math.floor(event.offsetX / width)] ?? bars.at(-1);
  canvas.onpointermove = (event) => {
    const row = under(event);
    canvas.title = byId("tooltip").textContent = `${row.case}: ${label(row)}, ${row.duration_ms} ms. ${row.reason}`;
  };
  canvas.onclick = (event) => filter(under(event));
}

const choices = {
  status: ["failed", "error", "not_evaluated", "passed"],
  severity: RANKS.slice(0, 4),
  bucket: ["receipt", "evidence", "policy", "tool", "validation"],
};
for (const [id, values] of Object.entries(choices)) {
  byId(id).append(new Option(`Any ${id}`, ""), ...values.map((value) => new Option(value.replace("_", " "), value)));
}
byId("filters").oninput = () => filter();
byId("filters").onsubmit = (event) => event.preventDefault();
byId("more").onclick = () => showMore();
addEventListener("resize", drawTimeline);
addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || !["j", "k", "/"].includes(event.key)) return;
  event.preventDefault();
  if (event.key === "/") byId("search").focus();
  else step(event.key === "j" ? 1 : -1);
});
addEventListener("beforeprint", () => {
  showMore(Math.max(0, MAX_PRINTED - byId("rows").childElementCount));
  [...byId("rows").children].forEach((element, at) => matching[at].pass || element.expand());
});
filter();
drawTimeline();
