const form = document.getElementById("calculator");
const answer = document.getElementById("answer");
const fields = [...form.querySelectorAll("input, select")];

function ratio(value) {
  if (value === 0 || value === Infinity) return value ? "inf" : "0";
  if (value < 1e-4 || value >= 1e6) return value.toExponential(2);
  if (value >= 0.1 && value < 1) return value.toFixed(2);
  return value < 100 ? value.toPrecision(3) : Math.round(value).toLocaleString("en");
}

function percent(share) {
  if (share < 1e-5) return "<0.001%";
  if (share > 0.99999) return ">99.999%";
  const nearest = Math.min(share, 1 - share);
  return `${(100 * share).toFixed(nearest < 1e-4 ? 3 : nearest < 1e-3 ? 2 : 1)}%`;
}

function line(...texts) {
  const row = document.createElement("tr");
  texts.forEach((text, at) => {
    Object.assign(row.insertCell(), { textContent: text, className: at ? "number" : "" });
  });
  return row;
}

function update() {
  // A list's choice is read by its place, since HTML would change a value's line breaks.
  const value = (field, at) => choices[at][field.selectedIndex]?.[0] ?? field.value;
  const parts = terms(Object.fromEntries(fields.map((field, at) => [columns[at], value(field, at)])));
  let logOdds = model.intercept;
  const lines = [line("Baseline", "", ratio(Math.exp(logOdds)))];
  parts.forEach((part, at) => {
    logOdds += part ?? NaN;
    const factor = part === null ? "?" : `× ${ratio(Math.exp(part))}`;
    lines.push(line(model.names[at], factor, isNaN(logOdds) ? "?" : ratio(Math.exp(logOdds))));
  });
  document.getElementById("chain").replaceChildren(...lines);

  // What a browser cannot read as a number it hands over as empty, which would pass for missing.
  const garbled = columns.filter((_, at) => fields[at].validity.badInput);
  const unscored = garbled.length ? garbled : model.names.filter((_, at) => parts[at] === null);
  const probability = unscored.length ? NaN : 1 / (1 + Math.exp(-logOdds));
  answer.dataset.probability = probability;
  if (unscored.length) {
    answer.textContent = `No prediction: enter a value that the model can score for ${unscored.join(", ")}.`;
    return;
  }
  const points = model.points && Math.round((logOdds - model.points.atZero) / model.points.perPoint);
  answer.textContent = (model.points ? `Score ${points}. ` : "")
    + `Odds ${ratio(Math.exp(logOdds))}, so the probability is ${percent(probability)}.`;
}

form.addEventListener("input", update);
form.addEventListener("submit", event => event.preventDefault());
update();
