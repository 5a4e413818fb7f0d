import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Logger } from "pino";
import { Fault, messageOf } from "../util/fault.js";
import { checker, closed, flag, listOf, number, text, type Valid } from "../util/schema.js";
import { load, store, storedIn } from "./store.js";

/** Closed, since a member that this release does not know may be a limit that it would not enforce. */
const TOKEN = closed(
  {
    name: text,
    /** The SHA-256 of the token, which is stored nowhere itself. */
    hash: text,
    workspace: text,
    tools: listOf(text),
    readonly: flag,
    createdAt: number,
    expiresAt: number,
  },
  "name",
  "hash",
  "readonly",
  "createdAt",
);

export type TokenRecord = Valid<typeof TOKEN>;

const checkRecord = checker(TOKEN);

/** The restricted tokens on disk. Each has a file of its own, so a full disk cannot keep one from being revoked. */
export class TokenFiles {
  readonly #folder: string;

  constructor(
    state: string,
    private readonly log: Logger,
  ) {
    this.#folder = join(state, "tokens");
  }

  /** A file that cannot be read is logged and left as it is. Its token opens nothing. */
  loadAll(restore: (record: TokenRecord) => void): void {
    for (const file of existsSync(this.#folder) ? storedIn(this.#folder) : []) {
      try {
        load(file, (value) => {
          const record = checkRecord(value);
          // A copy under another name would outlast the token's revocation.
          if (file !== this.#fileOf(record)) throw new Error("its name is not that of its token");
          restore(record);
        });
      } catch (error) {
        this.log.error(messageOf(error));
      }
    }
  }

  write(record: TokenRecord): void {
    store(this.#fileOf(record), record);
  }

  /** Throws unless the file is gone. */
  erase(record: TokenRecord): void {
    const file = this.#fileOf(record);
    try {
      rmSync(file, { force: true });
    } catch (error) {
      const effect = `the token ${record.name} is refused only until the daemon stops`;
      throw new Fault("storage_failed", `cannot remove ${file}, so ${effect}: ${messageOf(error)}`);
    }
  }

  #fileOf({ hash }: TokenRecord): string {
    return join(this.#folder, `${hash.slice(0, 32)}.json`);
  }
}
