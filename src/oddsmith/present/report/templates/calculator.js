const form = document.getElementById("calculator");
const answer = document.getElementById("answer");
const working = document.getElementById("working");
const controls = [...form.querySelectorAll("input, select")];

// From its logarithm, since the ratio itself may overflow.
function ratio(log) {
  const value = Math.exp(log);
  if (value < 1e-4 || value >= 999999.5) {
    const power = Math.floor(log / Math.LN10);
    const [digits, carry] = Math.exp(log - power * Math.LN10).toExponential(2).split("e");
    return `${digits}e${log > 0 ? "+" : ""}${power + Number(carry)}`;
  }
  if (value >= 0.1 && value < 1) return value.toFixed(2);
  return value < 100 ? value.toPrecision(3) : Math.round(value).toLocaleString("en");
}

function percent(share) {
  if (share < 1e-5) return "<0.001%";
  if (share > 0.99999) return ">99.999%";
  const nearest = Math.min(share, 1 - share);
  return `${(100 * share).toFixed(nearest < 1e-4 ? 3 : nearest < 1e-3 ? 2 : 1)}%`;
}

const sigmoid = logOdds => 1 / (1 + Math.exp(-logOdds));
const sum = numbers => numbers.reduce((total, each) => total + each, 0);

function ofEvent(logOdds, rows, lead) {
  const probability = sigmoid(logOdds);
  return { probability, rows, lead: `${lead}, so the probability of ${model.outcome} is ${percent(probability)}.` };
}

function multiplied([parts]) {
  let logOdds = model.intercept;
  const rows = [["Baseline", "", ratio(logOdds)]];
  parts.forEach((part, at) => rows.push([model.names[at], `× ${ratio(part)}`, ratio(logOdds += part)]));
  return ofEvent(logOdds, rows, `Odds ${ratio(logOdds)}`);
}

function scored([bins]) {
  const { card } = model;
  const rows = bins.map((bin, at) => [model.names[at], card.bins[at][bin], card.points[at][bin]]);
  const total = card.base + sum(rows.map(row => row[2]));
  rows.push(["Total", "", total]);
  return ofEvent(card.atZero + card.perPoint * total, rows, `Score ${total}`);
}

function multinomial(logOdds) {
  const odds = logOdds.map(each => Math.exp(each - Math.max(...logOdds)));
  return odds.map(each => each / sum(odds));
}

function ordinal([predictor]) {
  const edges = [-Infinity, ...model.thresholds, Infinity];
  return model.levels.map((_, at) =>
    sigmoid(edges[at + 1] - predictor) * sigmoid(predictor - edges[at]) * -Math.expm1(edges[at] - edges[at + 1]));
}

function byLevel(parts) {
  const ordered = model.thresholds.length > 0;
  const probability = (ordered ? ordinal : multinomial)(parts.map((each, at) => model.intercepts[at] + sum(each)));
  const orHigher = at => at ? percent(sum(probability.slice(at))) : "100%";
  const rows = model.levels.map((level, at) => [level, percent(probability[at]), ...(ordered ? [orHigher(at)] : [])]);
  const [level, share] = rows[probability.indexOf(Math.max(...probability))];
  return { probability, rows, lead: `The likeliest level of ${model.outcome} is ${level}, at ${share}.` };
}

// The sentences to show; and for a case that can be scored, its probability and working.
function result(entries) {
  const problems = entries.flatMap(({ problem }, at) => problem ? [`${model.fields[at].label}: ${problem}.`] : []);
  if (problems.length) return { lines: ["No prediction.", ...problems], refused: true };
  const touched = control => control.selectedIndex > 0 || (!control.options && control.value.trim());
  if (!controls.some(touched)) return { lines: [`Enter a case to get the probability of ${model.levels ? "each level of " : ""}${model.outcome}.`] };

  const missing = model.fields.filter((_, at) => entries[at].value === "").map(x => x.label).join(", ");
  const row = Object.fromEntries(model.fields.map((x, at) => [x.column, entries[at].value]));
  const parts = equations.map(terms => terms(row));
  if (parts.flat().includes(null)) {
    if (missing) return { lines: ["No prediction yet.", `Still empty or missing: ${missing}.`] };
    const unscored = model.names.filter((_, at) => parts.some(each => each[at] === null)).join(", ");
    return { lines: ["No prediction.", `The model cannot score these values in ${unscored}.`], refused: true };
  }
  const { probability, rows, lead } = (model.levels ? byLevel : model.card ? scored : multiplied)(parts);
  const lines = [
    lead,
    missing && `Taken as missing: ${missing}.`,
    ...entries.map(entry => entry.remark),
  ];
  return { lines: lines.filter(Boolean), probability, rows };
}

function element(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

function tableRow(texts) {
  const row = document.createElement("tr");
  const firstNumber = model.card ? 2 : 1;
  row.append(...texts.map((text, at) => element("td", text, at < firstNumber ? "" : "number")));
  return row;
}

function update() {
  const entries = controls.map((control, at) => read(control, model.fields[at]));
  controls.forEach((control, at) => control.setAttribute("aria-invalid", Boolean(entries[at].problem)));
  const { lines, probability = NaN, rows = [], refused = false } = result(entries);
  answer.replaceChildren(...lines.map((line, at) => element(at ? "span" : "b", line)));
  answer.classList.toggle("refused", refused);
  answer.dataset.probability = probability;
  document.getElementById("chain").replaceChildren(...rows.map(tableRow));
  working.hidden = !rows.length;
}

// Typing half a date fires no input event.
for (const event of ["input", "keyup", "focusout"]) form.addEventListener(event, update);
form.addEventListener("submit", event => event.preventDefault());
update();
