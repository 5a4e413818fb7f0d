import type { Logger } from "pino";
import type { Entry } from "../config/entry.js";
import type { Mask } from "../config/secrets/mask.js";
import { asBytes, type Bytes, toText } from "../protocol/json/bytes.js";

const KEPT = 64 * 1024;

/** The daemon's log for lines about one entry. The fields `error`, `url` and `command` are masked. */
export function entryLog(log: Logger, { name, mask }: Entry): Logger {
  const hide = (text: string) => mask.text(text);
  return log.child({ server: name }, { serializers: { error: hide, url: hide, command: hide } });
}

/** The end of what a server wrote outside the protocol. It is masked when read, as a secret may span two writes. */
export class ServerLog {
  #bytes = "";
  #written = 0;
  #start = 0;

  constructor(private readonly mask: Mask) {}

  /** How many bytes were ever written: the cursor from which a reader gets only what is new. */
  get written(): number {
    return this.#written;
  }

  push(chunk: Bytes): void {
    this.#written += chunk.length;
    this.#bytes += chunk;
    if (this.#bytes.length > 2 * KEPT) this.#bytes = this.#bytes.slice(-KEPT);
  }

  /** The last lines, for a fault's `stderr`. */
  tail(since = 0): string {
    return this.read(since).lines.slice(-20).join("\n").slice(-2000);
  }

  /** Makes this log's cursors go on from those of the log that was shown in its place. */
  continueFrom(earlier: ServerLog): void {
    if (!this.#written) this.#written = this.#start = earlier.written;
  }

  /** The lines that follow a cursor, and the next cursor. A line still being written comes again, whole. */
  read(since = 0): { lines: string[]; cursor: number } {
    const fresh = this.#written - Math.max(since > this.#written ? 0 : since, this.#start);
    const bytes = fresh ? this.#bytes.slice(-Math.min(fresh, KEPT)) : "";
    const text = this.mask.text(toText(asBytes(bytes)));
    // A log that was cut may begin in the middle of a secret.
    const lines = text.slice(bytes.length < fresh ? this.mask.inText[0]?.length : 0).split(/[\r\n]/);
    return {
      lines: lines.filter((line) => line.trim()),
      cursor: this.#written - (bytes.length - 1 - bytes.lastIndexOf("\n")),
    };
  }
}
