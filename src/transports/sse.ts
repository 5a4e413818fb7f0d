import type { Bytes } from "../protocol/bytes.js";
import { Fault } from "../protocol/fault.js";
import { isEventStream, type Remote } from "./remote.js";
import type { Receiver, Transport } from "./transport.js";

/** HTTP+SSE (2024-11-05): one stream carries everything back, and its first event says where to post. */
export class SseTransport implements Transport {
  readonly kind = "sse";
  private readonly endpoint: Promise<URL>;

  constructor(
    private readonly remote: Remote,
    private readonly receiver: Receiver,
  ) {
    this.endpoint = new Promise((found) => {
      this.follow(found).catch((error: unknown) => receiver.lost(remote.explain(error)));
    });
  }

  async send(text: Bytes, id?: number): Promise<void> {
    try {
      const headers = { "content-type": "application/json" };
      const response = await this.remote.request({ method: "POST", url: await this.endpoint, headers, body: text });
      const body = await this.remote.read(response);
      if (response.statusCode >= 300) throw this.remote.refusal(response, body);
    } catch (error) {
      if (id !== undefined) this.receiver.undelivered(id, this.remote.explain(error));
    }
  }

  close(): Promise<void> {
    return this.remote.close();
  }

  private async follow(found: (endpoint: URL) => void): Promise<never> {
    const response = await this.remote.request({ method: "GET", headers: { accept: "text/event-stream" } });
    if (!isEventStream(response)) throw this.remote.refusal(response, await this.remote.read(response));
    await this.remote.events(response, ({ event = "message", data }) => {
      if (event === "endpoint") found(new URL(data, this.remote.url));
      else if (event === "message" && data) this.receiver.receive(Buffer.from(data, "latin1"));
    });
    throw new Fault("upstream_failed", "the server closed its event stream");
  }
}
