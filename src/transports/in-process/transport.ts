import type { Logger } from "pino";
import type { Channel } from "../../config/channel.js";
import { toText } from "../../protocol/json/bytes.js";
import { flatten } from "../../protocol/json/rope.js";
import { Fault } from "../../util/fault.js";
import { logFailure } from "../../util/log.js";
import type { OutgoingMessage, Receiver, Transport } from "../transport.js";

/** A server in this process, which takes and gives objects. */
export class LocalTransport implements Transport {
  readonly kind = "local";
  readonly #started: Promise<void>;

  constructor(
    private readonly channel: Channel,
    private readonly receiver: Receiver,
    private readonly log: Logger,
    /** A channel may outlive a connection, and then a late reply must not pass for one to a newer request. */
    readonly firstId: number,
  ) {
    channel.onmessage = (message) => void receiver.receive(Buffer.from(JSON.stringify(message)));
    channel.onclose = () => receiver.lost(new Fault("upstream_failed", "its transport was closed"));
    this.#started = channel.start();
  }

  async send({ text, id }: OutgoingMessage): Promise<void> {
    try {
      await this.#started;
      await this.channel.send(JSON.parse(toText(flatten(text))));
    } catch (error) {
      if (id !== undefined) this.receiver.undelivered(id, Fault.from(error, "upstream_failed"));
      else logFailure(this.log, "a message was not delivered")(error);
    }
  }

  async close(): Promise<void> {
    // Cancellations that are on their way go first. `send` reports a failed start.
    await Promise.allSettled([this.#started]);
    await this.channel.close().catch(logFailure(this.log, "closing the channel failed"));
  }
}
