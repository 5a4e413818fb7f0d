import { printable } from "../util/log.js";
import { oneLine, toText } from "../protocol/json/bytes.js";
import { Json } from "../protocol/json/json.js";

const COLOURS: Record<string, number> = { error: 31, warning: 33, fix: 36 };

/** Colours the labels that start a line. `hasColors` heeds NO_COLOR. */
const coloured = (text: string) =>
  process.stdout.isTTY && process.stdout.hasColors()
    ? text.replace(/(?<=^ *)(?:error|warning|fix)(?=:)/gm, (label) => `\u001b[${COLOURS[label]}m${label}\u001b[0m`)
    : text;

/**
 * Prints for a script or for a person. Either way, nothing that a server wrote can steer the terminal. A `Json` keeps
 * its numbers as they came.
 */
export function show(json: boolean | undefined, value: unknown, lines: () => string[]): void {
  if (!json) console.log(coloured(printable(lines().join("\n"))));
  else console.log(printable(value instanceof Json ? toText(oneLine(value.text)) : JSON.stringify(value, null, 2)));
}

/** On a terminal, shows what is being waited for, and for how long, until `work` settles. */
export async function waiting<T>(what: string, work: Promise<T>): Promise<T> {
  const { stderr } = process;
  if (!stderr.isTTY || process.env.TERM === "dumb") return work;
  const since = Date.now();
  const draw = (text: string) => stderr.write(`\r${text.slice(0, (stderr.columns || 80) - 1)}\u001b[K`);
  const timer = setInterval(() => draw(`${printable(what)}… ${((Date.now() - since) / 1000).toFixed(1)} s`), 200);
  try {
    return await work;
  } finally {
    clearInterval(timer);
    draw("");
  }
}

/** "1 tool", "2 tools". */
export const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? "" : "s"}`;

/** Rows with their columns aligned. */
export function table(rows: string[][]): string[] {
  const cells = rows.map((row) => row.map((cell) => printable(cell.replace(/\s*[\n\t]\s*/g, " "))));
  const widthOf = (column: number) => cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0);
  const widths = cells[0]?.map((_, column) => widthOf(column)) ?? [];
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join("  ")
      .trimEnd(),
  );
}
