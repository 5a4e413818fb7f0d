import { Fault } from "../../util/fault.js";
import { isEventStream, readEvents } from "../network/body.js";
import type { OutgoingMessage, Receiver, Transport } from "../transport.js";
import type { Remote } from "./remote.js";
import { Stop, Stops } from "./stop.js";

/** HTTP+SSE (2024-11-05): one stream carries everything back, and its first event says where to post. */
export class SseTransport implements Transport {
  readonly kind = "sse";
  /** The server has named its endpoint, so it does speak this transport. */
  confirmed = false;
  private readonly endpoint: Promise<URL>;
  private readonly stops = new Stops();
  private readonly listening = new Stop();

  constructor(
    private readonly remote: Remote,
    private readonly receiver: Receiver,
  ) {
    this.endpoint = new Promise((found) => {
      this.follow(found).catch((error: unknown) => receiver.lost(remote.explain(error)));
    });
  }

  async send({ text, id }: OutgoingMessage): Promise<void> {
    const { remote, receiver } = this;
    const signal = this.stops.begin(text, id);
    try {
      const headers = { "content-type": "application/json" };
      const response = await remote.request({ method: "POST", url: await this.endpoint, headers, body: text, signal });
      const body = await remote.read(response);
      // The session is the stream, so a new one takes a new connection.
      if (response.statusCode === 404) receiver.lost(remote.refusal(response, body));
      else if (response.statusCode >= 300) throw remote.refusal(response, body);
    } catch (error) {
      remote.report(receiver, id, error);
    } finally {
      this.stops.end(id);
    }
  }

  close(): Promise<void> {
    this.listening.abort();
    this.stops.abortAll();
    return this.remote.close();
  }

  private async follow(found: (endpoint: URL) => void): Promise<never> {
    const { remote } = this;
    const headers = { accept: "text/event-stream" };
    const response = await remote.request({ method: "GET", headers, signal: this.listening });
    if (!isEventStream(response)) throw remote.refusal(response, await remote.read(response));
    await readEvents(response, remote.services, ({ event = "message", data }) => {
      this.confirmed ||= event === "endpoint";
      if (event === "endpoint") found(new URL(data, remote.url));
      else if (event === "message" && data) this.receiver.receive(remote.discreet(Buffer.from(data, "latin1")));
    });
    throw new Fault("upstream_failed", "the server closed its event stream");
  }
}
