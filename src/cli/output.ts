import { createInterface } from "node:readline/promises";
import { type Group, GROUPS } from "../config/entry.js";
import type { Listing } from "../mounts/listing.js";
import { oneLine, toText } from "../protocol/json/bytes.js";
import { Json } from "../protocol/json/json.js";
import { Fault } from "../util/fault.js";
import { printable } from "../util/printable.js";
import { commonFlags } from "./invocation.js";

const COLOURS: Record<string, number> = { error: 31, warning: 33, fix: 36 };

/** Colours the labels that start a line. `hasColors` heeds NO_COLOR. */
const coloured = (text: string) =>
  process.stdout.isTTY && process.stdout.hasColors()
    ? text.replace(
        /^( *)(error|warning|fix)(?=:)/gm,
        (_, indent: string, label: string) => `${indent}\u001b[${COLOURS[label]}m${label}\u001b[0m`,
      )
    : text;

/** Prints `value` with `--json`, and otherwise `lines`. Control characters are escaped. A `Json` keeps its numbers. */
export function print(value: unknown, lines: string | string[]): void {
  if (!commonFlags.json) console.log(coloured(printable([lines].flat().join("\n"))));
  else console.log(printable(value instanceof Json ? toText(oneLine(value.text)) : JSON.stringify(value, null, 2)));
}

/** Escapes the characters that a model or a program reads but a terminal does not show. */
const visible = (text: string) =>
  text.replace(/[\p{Cf}\p{Default_Ignorable_Code_Point}]/gu, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);

/** Asks on the terminal. Anything but a yes is a no. */
export async function ask(question: string, signal?: AbortSignal): Promise<boolean> {
  const terminal = createInterface(process.stdin, process.stderr);
  const answer = await terminal.question(`${question} [y/N] `, { signal }).finally(() => terminal.close());
  return /^y/i.test(answer.trim());
}

/** Shows what is about to be `done`, and throws unless the user agrees on a terminal or has given `--yes`. */
export async function confirm(
  lines: string[],
  prompt: string,
  yes: boolean | undefined,
  done = "approved",
): Promise<void> {
  if (!commonFlags.json) print(undefined, lines.map(visible));
  if (yes) return;
  if (commonFlags.json || !process.stdin.isTTY) {
    const why = commonFlags.json ? "--json asks no question" : "there is no terminal to ask on";
    throw new Fault("cancelled", `nothing was ${done}, since ${why}; add --yes to approve`);
  }
  if (!(await ask(prompt))) throw new Fault("cancelled", `nothing was ${done}`);
}

/** How often progress is repeated where a line cannot be redrawn. */
const PLAIN_PROGRESS_MS = 10_000;

/**
 * On a terminal, shows what is being waited for, and for how long, until `work` settles. While `news` gives a text, that
 * is shown instead, and also without a terminal.
 */
export function waiting<T>(what: string, work: Promise<T>, news?: () => string | undefined): Promise<T> {
  const { stderr } = process;
  const redraws = stderr.isTTY && process.env.TERM !== "dumb";
  if (!redraws && !news) return work;
  const since = performance.now();
  let printedAt = -Infinity;
  const draw = (text: string) => stderr.write(`\r${text.slice(0, (stderr.columns || 80) - 1)}\u001b[K`);
  const timer = setInterval(() => {
    const [now, told] = [performance.now(), news?.()];
    const time = `… ${((now - since) / 1000).toFixed(1)} s`;
    const text = printable(told ?? what).replace(/\s/g, " ");
    if (redraws) draw(text.slice(0, Math.max(0, (stderr.columns || 80) - 1 - time.length)) + time);
    else if (told && now - printedAt >= PLAIN_PROGRESS_MS) {
      printedAt = now;
      stderr.write(`${text}${time}\n`);
    }
  }, 200);
  return work.finally(() => {
    clearInterval(timer);
    if (redraws) draw("");
  });
}

/** Returns "1 tool" or "2 tools". */
export const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? "" : "s"}`;

/** Cuts a text to at most `longest` characters. */
export const shortened = (text: string, longest: number): string =>
  text.length <= longest ? text : text.replace(new RegExp(`^(.{${longest - 1}}).{2,}`, "su"), "$1…");

/** An ISO date as "2026-08-01 09:00:00", in the user's time zone. */
export function localTime(iso: string): string {
  const date = new Date(iso);
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return shifted.toISOString().slice(0, 19).replace("T", " ");
}

/** Aligns the columns of these rows. */
export function table(rows: string[][]): string[] {
  const cells = rows.map((row) =>
    row.map((cell) => printable(cell.replace(/\s+/g, (space) => (/[\n\t]/.test(space) ? " " : space)))),
  );
  const widthOf = (column: number) => cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0);
  const widths = cells[0]?.map((_, column) => widthOf(column)) ?? [];
  const padded = cells.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)));
  return padded.map((row) => row.join("  ").trimEnd());
}

/** Formats a block of a tool's result, or a resource's contents. */
export function showContent(block: Json): string {
  const content = block.get("resource") ?? block;
  const text = content.get("text")?.string;
  if (text !== undefined) return text.replaceAll("\r\n", "\n").replace(/\n$/, "");
  const facts = ["type", "uri", "mimeType"].flatMap((key) => content.get(key)?.string ?? []);
  const data = (content.get("blob") ?? content.get("data"))?.string;
  if (data !== undefined) facts.push(`${Buffer.byteLength(data, "base64")} bytes`);
  return facts.length ? `[${facts.join(", ")}]` : toText(block.text);
}

export function printListing(listing: Listing): void {
  const lines = GROUPS.flatMap((name) => showGroup(listing, name));
  print(listing, lines);
}

export const showTasks = (tasks: number | undefined): string => (tasks ? ` (${count(tasks, "task")} running)` : "");

export function showGroup(listing: Listing, name: Group): string[] {
  const { file, error, warnings = [], servers, skipped } = listing[name];
  const rows = servers.map((server) => {
    const state = server.status + (server.pending ? " (change pending)" : "") + showTasks(server.tasks);
    const transport = server.transport + (server.sandboxed ? " (sandboxed)" : "");
    const asking = server.needConfirmation ? ` (${server.needConfirmation.length} with confirmation)` : "";
    return [server.name, transport, state, server.tools.length + asking, server.error ?? ""];
  });
  rows.push(...skipped.map((entry) => [entry.name, "-", "skipped", "-", entry.reason]));
  const notes = [...(error ? [`error: ${error}`] : []), ...warnings.map((warning) => `warning: ${warning}`)];
  const body = rows.length ? table([["SERVER", "TRANSPORT", "STATE", "TOOLS", ""], ...rows]) : ["no servers"];
  return [`${name}${file ? `  ${file}` : ""}`, ...[...notes, ...body].map((line) => `  ${line}`)];
}
