// Reading one field. Each reader gives `value` for the model ("" if missing), and any `problem`
// or `remark` for the user.

const MISSING = { value: "" };

function readNumber(typed, field) {
  const text = typed.replace("\u2212", "-").replace(/[\uff0b-\uff19]/g, x => x.normalize("NFKC"));
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) {
    const [whole, decimal] = [text.replace(",", ""), text.replace(",", ".")];
    return { problem: `“${typed}” could be ${whole} or ${decimal}; type one of those` };
  }
  const value = text.replace(",", ".");
  if (!/^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(value) || !Number.isFinite(Number(value))) {
    return { problem: `“${typed}” is not a number; type digits, with no units or thousands separators` };
  }
  if (field.missing_codes.some(code => Number(code) === Number(value))) return MISSING;
  if (field.special.includes(Number(value))) return { value };
  const remark = text.includes(",") ? `${field.label} was read as ${Number(value)}.` : "";
  return outOfRange(Number(value), typed, field) ?? { value, remark };
}

function outOfRange(number, typed, { limits, range_text }) {
  if (!limits || (limits[0] <= number && number <= limits[1])) return null;
  return { problem: `${typed} is outside the fitted range, ${range_text}` };
}

function read(control, field) {
  // A list's choice is read by its place, since HTML would change a value's line breaks.
  if (field.kind === "list") return { value: field.choices[control.selectedIndex - 1]?.[0] ?? "" };
  // A browser hands over half a date as empty, which would pass for missing.
  if (control.validity.badInput) return { problem: "the date is incomplete or does not exist" };
  const typed = control.value.trim();
  if (!typed || field.missing_codes.includes(typed)) return MISSING;
  if (field.kind === "number") return readNumber(typed, field);
  if (field.kind === "text") return { value: typed };
  return outOfRange(control.valueAsNumber / 86400e3, typed, field) ?? { value: typed };
}
