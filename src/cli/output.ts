import { printable } from "../config/log.js";

/** Prints for a script or for a person. Either way, nothing that a server wrote can steer the terminal. */
export function show(json: boolean | undefined, value: unknown, lines: () => string[]): void {
  console.log(printable(json ? JSON.stringify(value, null, 2) : lines().join("\n")));
}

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
