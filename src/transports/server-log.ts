import type { Mask } from "../config/secrets/mask.js";
import { type Bytes, toText } from "../protocol/json/bytes.js";

const KEPT = 64 * 1024;

/** The end of what a server wrote outside the protocol. It is masked when read, as a secret may span two writes. */
export class ServerLog {
  private bytes = "";
  /** How many bytes were ever written, which lets a reader ask for what is new. */
  written = 0;

  constructor(private readonly mask: Mask) {}

  push(chunk: Bytes): void {
    this.written += chunk.length;
    this.bytes += chunk;
    if (this.bytes.length > 2 * KEPT) this.bytes = this.bytes.slice(-KEPT);
  }

  /** Its last lines, to end an error message with. */
  quote(since = 0): string {
    const said = this.read(since).lines.slice(-20).join("\n").slice(-2000);
    return said && `; its stderr ends:\n${said}`;
  }

  /** The lines that follow a cursor, and the next cursor. A line still being written comes again, whole. */
  read(since = 0): { lines: string[]; cursor: number } {
    const fresh = this.written - (since > this.written ? 0 : since);
    const bytes = fresh ? this.bytes.slice(-Math.min(fresh, KEPT)) : "";
    const text = this.mask.text(toText(bytes));
    // A cut tail may begin in the middle of a secret.
    const lines = text.slice(bytes.length < fresh ? this.mask.long[0]?.length : 0).split(/[\r\n]/);
    return {
      lines: lines.filter((line) => line.trim()),
      cursor: this.written - (bytes.length - 1 - bytes.lastIndexOf("\n")),
    };
  }
}
