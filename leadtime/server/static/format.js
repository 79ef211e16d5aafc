// Numbers and dates as the page shows them. Timestamps are on the table's own clock, so they are handled as UTC.

const DAY = { day: "numeric", month: "short", timeZone: "UTC" };
export const DATE_FORMATS = {
  day: new Intl.DateTimeFormat("en-GB", DAY),
  date: new Intl.DateTimeFormat("en-GB", { ...DAY, year: "numeric" }),
  time: new Intl.DateTimeFormat("en-GB", { timeStyle: "short", timeZone: "UTC" }),
};

/** Return the milliseconds of an ISO date with an optional time, or NaN for any other value. */
export function parseTimestamp(text) {
  const match = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?))?$/.exec(text);
  return match ? Date.parse(`${match[1]}T${match[2] ?? "00:00"}Z`) : NaN;
}

/** A value that is no timestamp is returned as text. The time of day is shown for a unit shorter than a day. */
export function formatDate(text, model) {
  const time = parseTimestamp(text);
  if (Number.isNaN(time)) return String(text ?? "");
  const date = DATE_FORMATS.date.format(time);
  return ["hours", "minutes"].includes(model.unit) && !model.counts_days ? `${date}, ${DATE_FORMATS.time.format(time)}` : date;
}

export function formatNumber(value) {
  return value.toLocaleString("en", Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

export function formatDuration(value, model) {
  return value == null ? "" : `${formatNumber(value)} ${model.unit ?? ""}`.trim();
}

/** Only a certain outcome is shown as 0 % or 100 %. */
export function formatProbability(value) {
  if (value > 0 && value < 0.01) return "< 1 %";
  return value > 0.99 && value < 1 ? "> 99 %" : `${Math.round(value * 100)} %`;
}
