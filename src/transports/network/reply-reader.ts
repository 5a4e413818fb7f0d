import type { Settings } from "../../config/settings.js";
import { bytesOf } from "../../protocol/json/bytes.js";
import { type Received, scanned } from "../../protocol/json/incoming.js";
import { bufferOf, Rope } from "../../protocol/json/rope.js";
import type { Clock } from "../../util/clock.js";
import { type MemoryBudget, SMALL_MESSAGE } from "../../util/memory-budget.js";
import { atOnce, inTurns } from "../../util/turns.js";
import { Intake } from "../intake.js";
import { tooLarge } from "../transport.js";
import { EventOrder, type OnEvent } from "./event-order.js";
import { EventParser, type ServerEvent } from "./event-parser.js";
import { beginsAsJson, headerOf, type Response, UNATTENDED_MS } from "./response.js";

/** A longer message is scanned with other work in between. */
const LONGEST_AT_ONCE = 2 ** 20;

/** Reads the bodies of one network's responses, within the size limit and the memory budget. */
export class ReplyReader {
  readonly intake: Intake;

  constructor(
    private readonly settings: Settings,
    private readonly budget: MemoryBudget,
    private readonly clock: Clock,
  ) {
    this.intake = new Intake(budget, settings);
  }

  /** Drops a body. One that ends soon leaves its connection for the next request; any other loses it. */
  discard({ body }: Response): void {
    let size = 0;
    const cancelTimer = this.clock.after(UNATTENDED_MS, () => body.destroy());
    void body.read(({ length }) => (size += length) > SMALL_MESSAGE && body.destroy()).then(cancelTimer, cancelTimer);
  }

  async whole(response: Response): Promise<Buffer> {
    return bufferOf(await this.message(response));
  }

  /** The whole body. A long one stays in the chunks in which it came. */
  async message(response: Response): Promise<Buffer | Rope> {
    const rope = new Rope();
    await this.#read(response, (chunk) => rope.append(chunk).length);
    return rope.length > SMALL_MESSAGE ? rope : bufferOf(rope);
  }

  /** Gives a message to `take`. Returns a promise if that is put off until a long message has been scanned. */
  deliver(message: Buffer | Rope, take: (message: Received) => void): void | Promise<void> {
    if (message.length <= SMALL_MESSAGE) return take(bufferOf(message));
    const scanning = scanned(message instanceof Rope ? message.buffers : [message], this.settings.maxDepth, false);
    const incoming = message.length <= LONGEST_AT_ONCE ? atOnce(scanning) : inTurns(scanning, this.clock);
    if (!(incoming instanceof Promise)) return take(incoming);
    const share = this.budget.keep("reply", message.length);
    return incoming.then(take).finally(() => share.release());
  }

  /** Resolves when the event stream ends. A body that is plain JSON despite its content type is one event. */
  async events(response: Response, onEvent: OnEvent, onRetry?: (ms: number) => void) {
    const { settings } = this;
    let form: "unknown" | "events" | "json" = "unknown";
    const json = new Rope();
    let unfinished = 0;
    const order = new EventOrder(onEvent, this.budget);
    const take = (event: ServerEvent) => {
      unfinished = 0;
      if (event.data.length > settings.maxMessage) throw tooLarge(settings);
      order.add(event);
    };
    const onOverflow = () => {
      throw tooLarge(settings);
    };
    // Comments may stand between the lines of one event, so the parser's own counts are needed too.
    const listener = { onEvent: take, onComment: () => (unfinished = 0), onRetry, onOverflow };
    const parser = new EventParser(listener, settings.maxMessage + SMALL_MESSAGE);
    const reading = this.#read(response, (chunk) => {
      unfinished += chunk.length;
      if (form === "unknown" && bytesOf(chunk).trim()) form = beginsAsJson(chunk) ? "json" : "events";
      if (form === "json") json.append(chunk);
      else parser.feed(chunk);
      return Math.max(unfinished, parser.asideSize);
    });
    // What has come counts even if the stream then breaks.
    await reading.then(() => json.length && take({ data: json })).finally(() => order.done);
  }

  /** `take` returns the size of the unfinished message. If it throws, or that is too large, the body is destroyed. */
  #read(response: Response, take: (chunk: Buffer) => number): Promise<void> {
    const { body } = response;
    const { settings } = this;
    let holds: ReturnType<Intake["watch"]> | undefined;
    return body.read((chunk) => {
      const held = take(chunk);
      if (held > settings.maxMessage) throw tooLarge(settings);
      if (held > SMALL_MESSAGE && body.isOpen) holds ??= this.intake.watch(body, (fault) => body.destroy(fault));
      holds?.(held, Math.min(Number(headerOf(response, "content-length")) || Infinity, settings.maxMessage));
    });
  }
}
