import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { withoutMember } from "../../config/file/edit.js";
import { type ConfigFile, parseConfig, showNote } from "../../config/file/parse.js";
import { readText } from "../../config/file/reader.js";
import type { Listing } from "../../mounts/listing.js";
import { tryLock } from "../../state/lock.js";
import { writeAtomically } from "../../state/store.js";
import { Fault } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";
import { realPath } from "../../util/paths.js";
import { daemonUrl, get } from "../daemon/client.js";
import { localSettings, stateFolder } from "../invocation.js";

const LOCK_WAIT_MS = 60_000;

/** Returns the path of the global file. A running daemon may have been given another than the default. */
export async function globalFile(): Promise<string> {
  const listing = daemonUrl() ? await get<Listing>("/api/mounts") : undefined;
  return listing?.global.file ?? localSettings().config;
}

/**
 * Runs `work` while no other command edits a file. Other programs take no lock, so `work` must not wait between reading
 * a file and writing it.
 */
export async function editing<T>(work: () => T | Promise<T>): Promise<T> {
  for (const deadline = performance.now() + LOCK_WAIT_MS; performance.now() < deadline;) {
    const done = await tryLock(join(stateFolder(), "editor"), work);
    if (done) return done.result;
  }
  throw new Fault("timeout", "another patchbay command is still editing; nothing was changed");
}

/** Reads a `.mcp.json` in order to edit it. A missing or empty file has no servers, and a broken one throws. */
export function openConfig(file: string): ConfigFile & { text: string } {
  const found = readText(file, localSettings());
  const text = found?.trim() ? found : "{}\n";
  const parsed = parseConfig(text);
  if (!parsed.error) return { ...parsed, text };
  throw new Fault("invalid_config", `${showNote(file, parsed.error)}; fix that first. Nothing was changed`);
}

/** Removes a server from a file's text. A file may have both containers; the one named `spared` is left as it is. */
export function withoutServer({ text, path }: ReturnType<typeof openConfig>, name: string, spared?: string): string {
  const containers = (path.length ? [["mcpServers"], ["servers"]] : [[]]).filter(([key]) => !key || key !== spared);
  return containers.reduce((edited, keys) => withoutMember(edited, [...keys, name]), text);
}

/** Replaces a file's text, through a link. The file keeps its byte order mark and, unless it is `secret`, its mode. */
export function rewrite(file: string, text: string, { mode = 0o600, secret = false } = {}): void {
  const old = existsSync(file) ? { bytes: readFileSync(file), mode: statSync(file).mode & 0o777 } : undefined;
  const mark = old?.bytes.toString("utf8", 0, 3) === "\uFEFF" ? "\uFEFF" : "";
  writeAtomically(realPath(file), mark + text, { mode: old && !secret ? old.mode : mode });
}

/** Like `rewrite`, and returns a backup's path. Backups go in the state folder, so git cannot commit their secrets. */
export function rewriteWithBackup(file: string, text: string, secret = false): string | undefined {
  const stamp = new Date().toISOString().replace(/\.\d+|\W/g, "");
  const name = `${stamp}-${randomId(2)}-${basename(file)}`;
  const backup = existsSync(file) ? join(stateFolder(), "backups", name) : undefined;
  if (backup) writeAtomically(backup, readFileSync(file, "utf8"));
  rewrite(file, text, { secret });
  return backup;
}
