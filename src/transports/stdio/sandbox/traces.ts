// What a sandbox puts on disk. On Linux a path is protected by a mount, which needs something to stand on. So a missing
// path that a server must not create gets a placeholder, until the last such server has ended.
import { existsSync, mkdirSync, readFileSync, rmdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, extname, join } from "node:path";
import { isPrivate } from "../../../state/live-files.js";
import { makeFolder } from "../../../util/folders.js";
import { realPath } from "../../../util/paths.js";
import { listOf, open, text, type Valid } from "../../../util/schema.js";

const NOTE = "Patchbay keeps this file here while a sandboxed server runs, so that the server cannot create it.";

const textFor = (path: string) =>
  basename(path) === ".mcp.json" ? `{ "_": "${NOTE}", "mcpServers": {} }\n` : `# ${NOTE}\n`;

/** An empty folder is the lesser intrusion, as git does not show it. But it must not stand where a file will be read. */
const seemsFile = (path: string) => extname(path) !== "" || /^\.(?:env|\w+rc)$/.test(basename(path));

/** The missing folders on the way to a path, from the top, and the path itself if it is missing. */
export const missingParts = (path: string): string[] =>
  existsSync(path) ? [] : [...missingParts(dirname(path)), path];

/** Makes a path that is missing, with the folders above it. */
export function makePlaceholder(path: string): void {
  mkdirSync(seemsFile(path) ? dirname(path) : path, { recursive: true });
  if (seemsFile(path)) writeFileSync(path, textFor(path), { flag: "wx", mode: 0o600 });
}

/** Removes placeholders, the deepest first. One that the user has filled stays. */
function removePlaceholders(paths: string[]): void {
  for (const path of paths.toSorted().toReversed()) {
    try {
      const stats = statSync(path);
      const note = textFor(path);
      if (stats.isDirectory()) rmdirSync(path);
      else if (stats.size === note.length && readFileSync(path, "utf8") === note) rmSync(path);
    } catch {
      // It is gone already, or is a folder that holds something now.
    }
  }
}

/**
 * The folder for the sockets of all sandboxes, which none may write. The library puts their paths into a line of shell,
 * and such a path must be short.
 */
export const socketsFolder = (): string => join(realPath("/tmp"), `patchbay-sandboxes-${process.getuid?.()}`);

/** Makes one start's folder in it. Throws if another user has made the outer one. */
export function makeHostFolder(id: string): string {
  const folder = join(socketsFolder(), id);
  makeFolder(folder);
  if (!isPrivate(socketsFolder())) throw new Error(`${socketsFolder()} is not a folder of this user alone; remove it`);
  return folder;
}

/** What one start of a sandbox leaves on disk. */
export const TRACES = open({ scratch: listOf(text), placeholders: listOf(text) }, "scratch", "placeholders");

export type Traces = Valid<typeof TRACES>;

/** Removes what a sandbox left, apart from the placeholders that one of the `others` stands on. */
export function removeTraces({ scratch, placeholders }: Traces, others: Traces[] = []): void {
  const needed = new Set(others.flatMap((other) => other.placeholders));
  removePlaceholders(placeholders.filter((path) => !needed.has(path)));
  for (const folder of scratch) {
    try {
      rmSync(folder, { recursive: true, force: true });
    } catch {
      // The server has made a part of its temporary folder read-only. That must not fail its stop.
    }
  }
  removePlaceholders([socketsFolder()]);
}
