import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { randomId } from "../../util/hash.js";
import { type ConfigFile, parseConfig, showNote } from "../../config/file/parse.js";
import { realPath } from "../../util/paths.js";
import { foldersOf, resolveSettings, type Settings } from "../../config/settings.js";
import { readText } from "../../config/file/reader.js";
import { writeAtomically } from "../../state/store.js";
import type { Listing } from "../../mounts/listing.js";
import { type Common, daemonUrl, rest } from "../daemon/client.js";

/** The settings that a daemon started from here would read files with. */
export const localSettings = ({ home }: Common): Settings =>
  resolveSettings({
    home,
    config: process.env.PATCHBAY_CONFIG || undefined,
    maxConfig: process.env.PATCHBAY_MAX_CONFIG || undefined,
  });

/** The global file: the running daemon's, which may have been given another, or else the default. */
export async function globalFile(flags: Common): Promise<string> {
  const listing = daemonUrl(flags) ? await rest<Listing>(flags, "GET", "/api/mounts") : undefined;
  return listing?.global.file ?? localSettings(flags).config;
}

/** A `.mcp.json` that is about to be edited. One that is missing or empty has no servers; a broken one is refused. */
export function openConfig(flags: Common, file: string): ConfigFile & { text: string } {
  const found = readText(file, localSettings(flags));
  const text = found?.trim() ? found : "{}\n";
  const parsed = parseConfig(text);
  if (parsed.error) throw new Error(`${showNote(file, parsed.error)}; mend that first. Nothing was changed`);
  return { ...parsed, text };
}

/** Where the servers of a file with this `path` may stand: it may have both containers, and a name in either. */
export const containersOf = (path: string[]): string[][] => (path.length ? [["mcpServers"], ["servers"]] : [[]]);

/** Replaces a file's text, through a link, keeping its byte order mark and, unless told another, its mode. */
export function rewrite(file: string, text: string, { mode = 0o600, secret = false } = {}): void {
  const old = existsSync(file) ? { bytes: readFileSync(file), mode: statSync(file).mode & 0o777 } : undefined;
  const mark = old?.bytes.toString("utf8", 0, 3) === "\uFEFF" ? "\uFEFF" : "";
  writeAtomically(realPath(file), mark + text, { mode: old && !secret ? old.mode : mode });
}

/** Copies a file, if there is one, into the state folder: beside it, a copy with secrets could be committed. */
export function backUp({ home }: Common, file: string): string | undefined {
  if (!existsSync(file)) return undefined;
  const stamp = new Date().toISOString().replace(/\.\d+|\W/g, "");
  const backup = join(foldersOf(home).state, "backups", `${stamp}-${randomId(2)}-${basename(file)}`);
  writeAtomically(backup, readFileSync(file, "utf8"));
  return backup;
}
