import { createParser, type EventSourceParser } from "eventsource-parser";
import { asBytes, bytesOf, toBuffer } from "../../protocol/json/bytes.js";
import { Rope, type Text } from "../../protocol/json/rope.js";

export interface ServerEvent {
  id?: string | undefined;
  event?: string | undefined;
  data: Text;
}

interface Listener {
  onEvent(event: ServerEvent): void;
  onComment(): void;
  onRetry?: ((ms: number) => void) | undefined;
  /** One event holds more than `limit` bytes. */
  onOverflow(): void;
}

const DATA = "data:";
/** Stands for a chunk that was set aside. No byte reads as this character. */
const PLACEHOLDER = "\uffff";
const SHORTEST_SET_ASIDE = 1024;

/** A copy, if the chunk is a small part of one read. It would keep all of that alive, which no limit counts. */
const compact = (chunk: Buffer): Buffer =>
  chunk.length * 4 < chunk.buffer.byteLength ? Buffer.from(new Uint8Array(chunk).buffer) : chunk;

/**
 * Parses an event stream. Chunks from the middle of a long `data` line are set aside and put back into its event, since
 * the library would copy the whole line three times, in one go.
 */
export class EventParser {
  readonly #parser: EventSourceParser;
  readonly #aside: Buffer[] = [];
  #asideSize = 0;
  /** As much of the current line as tells whether it is data. */
  #lineStart = "";

  constructor(listener: Listener, limit: number) {
    this.#parser = createParser({
      onEvent: ({ id, event, data }) => listener.onEvent({ id, event, data: this.#restored(data) }),
      onComment: () => listener.onComment(),
      onRetry: listener.onRetry,
      maxBufferSize: limit,
      onError: ({ type }) => type === "max-buffer-size-exceeded" && listener.onOverflow(),
    });
  }

  /** The bytes that are set aside. They do not count towards `limit`. */
  get asideSize(): number {
    return this.#asideSize;
  }

  /** Nobody may write to the chunk afterwards. */
  feed(chunk: Buffer): void {
    const from = Math.max(chunk.lastIndexOf(0x0a), chunk.lastIndexOf(0x0d)) + 1;
    if (!from && this.#lineStart === DATA && chunk.length > SHORTEST_SET_ASIDE) {
      // Its first byte may be the space after the colon, which is no part of the data.
      this.#aside.push(compact(chunk.subarray(1)));
      this.#asideSize += chunk.length - 1;
      return this.#parser.feed(bytesOf(chunk, 0, 1) + PLACEHOLDER);
    }
    const text = bytesOf(chunk);
    this.#lineStart = ((from ? "" : this.#lineStart) + text.slice(from, from + DATA.length)).slice(0, DATA.length);
    this.#parser.feed(text);
  }

  #restored(data: string): Text {
    if (!this.#aside.length) return asBytes(data);
    const pieces = data.split(PLACEHOLDER);
    const chunks = this.#aside.splice(0, pieces.length - 1);
    const rope = new Rope();
    for (const [index, piece] of pieces.entries()) {
      const chunk = chunks[index];
      rope.append(toBuffer(asBytes(piece)));
      if (!chunk) break;
      rope.append(chunk);
      this.#asideSize -= chunk.length;
    }
    return rope;
  }
}
