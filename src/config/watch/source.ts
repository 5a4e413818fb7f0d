import { readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { parseEnv } from "node:util";
import { errnoOf, messageOf } from "../../util/fault.js";
import { type ConfigFile, type Declared, parseConfig, showNote } from "../file/parse.js";
import { stampOf } from "../../util/paths.js";
import { type Settings, showLimit } from "../settings.js";
import type { Watcher } from "./watcher.js";

/** A file's text without a byte order mark; `undefined` if there is no such file. */
export function readText(path: string, settings: Settings): string | undefined {
  try {
    const stats = statSync(path);
    // A folder named `.env` is a Python environment, not a mistake.
    if (stats.isDirectory() && basename(path) === ".env") return undefined;
    if (!stats.isFile()) throw new Error("it is not a regular file");
    if (stats.size > settings.maxConfig) throw new Error(`it is larger than ${showLimit(settings, "maxConfig")}`);
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    if (errnoOf(error) === "ENOENT" || errnoOf(error) === "ENOTDIR") return undefined;
    const notUtf8 = errnoOf(error) === "ERR_ENCODING_INVALID_ENCODED_DATA";
    throw new Error(`${path}: ${notUtf8 ? "it is not UTF-8 text; save it as UTF-8" : messageOf(error)}`, {
      cause: error,
    });
  }
}

export type Variables = Map<string, string>;

interface Reading {
  stamp: string;
  text?: string;
  error?: string;
  variables?: Variables;
}

/** A `.mcp.json` and the files that its entries draw on, as they were when last looked at. */
export class Source {
  /** The last good entries. */
  servers: Declared[] = [];
  error: string | undefined;
  warnings: string[] = [];
  readonly folder: string;
  readonly dotenv: string;
  private readonly readings = new Map<string, Reading>();
  private readonly unread = new Set<string>();
  private everGood = false;
  private watching?: { watcher: Watcher; changed: () => void; stop?: () => void };

  constructor(
    readonly file: string,
    private readonly settings: Settings,
  ) {
    this.folder = dirname(file);
    this.dotenv = join(this.folder, ".env");
    this.parse();
  }

  /** Reads the files again; true if any of them changed. */
  look(): boolean {
    const changed = [...this.readings].filter(([path, old]) => {
      const now = this.read(path);
      if (now.text === old.text && now.error === old.error) return false;
      this.readings.set(path, now);
      return true;
    });
    if (changed.some(([path]) => path === this.file)) this.parse();
    return changed.length > 0;
  }

  /** The variables of an env file, which is watched from now on. `undefined` if it does not exist. */
  variables(path: string): Variables | undefined {
    const reading = this.reading(path);
    if (reading.error) throw new Error(reading.error);
    if (reading.text === undefined) return undefined;
    return (reading.variables ??= new Map(
      Object.entries(parseEnv(reading.text)).map(([key, value]) => [key, String(value)]),
    ));
  }

  /** The state of a file whose content does not matter here, and which is watched from now on. Empty if there is none. */
  stamp(path: string): string {
    this.unread.add(path);
    return this.reading(path).stamp;
  }

  watch(watcher: Watcher, changed: () => void): void {
    this.watching = { watcher, changed };
    this.rewatch();
  }

  unwatch(): void {
    this.watching?.stop?.();
    this.watching = undefined;
  }

  private rewatch(): void {
    if (!this.watching) return;
    const stamps = [...this.readings.values()].map(({ stamp }) => stamp);
    this.watching.stop?.();
    this.watching.stop = this.watching.watcher.watch([...this.readings.keys()], stamps, this.watching.changed);
  }

  private reading(path: string): Reading {
    let reading = this.readings.get(path);
    if (!reading) {
      this.readings.set(path, (reading = this.read(path)));
      this.rewatch();
    }
    return reading;
  }

  private read(path: string): Reading {
    const stamp = stampOf(path);
    try {
      return { stamp, text: this.unread.has(path) ? stamp : readText(path, this.settings) };
    } catch (error) {
      return { stamp, error: messageOf(error) };
    }
  }

  private parse(): void {
    const { text, error } = this.reading(this.file);
    const parsed: Partial<ConfigFile> = text === undefined ? {} : parseConfig(text);
    this.error = error ?? (parsed.error && showNote(this.file, parsed.error));
    this.warnings = parsed.warnings?.map((warning) => showNote(this.file, warning)) ?? [];
    // With nothing good to fall back on, a broken file's names still hide those of the group below.
    if (!this.error || !this.everGood) this.servers = parsed.servers ?? [];
    this.everGood ||= !this.error && text !== undefined;
  }
}
