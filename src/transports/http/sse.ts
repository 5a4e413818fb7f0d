import { flatten } from "../../protocol/json/rope.js";
import { Fault } from "../../util/fault.js";
import { RequestSignal } from "../network/request-signal.js";
import { isEventStream } from "../network/response.js";
import type { OutgoingMessage, Transport } from "../transport.js";
import { HttpTransport, isUnattended } from "./base.js";

/** HTTP+SSE (2024-11-05): one stream carries everything back, and its first event says where to post. */
export class SseTransport extends HttpTransport implements Transport {
  readonly kind = "sse";
  confirmed = false;
  readonly #listening = new RequestSignal();
  readonly #endpoint = new Promise<URL>((found) => {
    this.#readStream(found).catch((error: unknown) => this.receiver.lost(this.remote.network.explain(error)));
  });

  close(): Promise<void> {
    this.#listening.abort();
    this.abortAll();
    return this.remote.network.close();
  }

  protected async post(message: OutgoingMessage, signal: RequestSignal): Promise<void> {
    const { remote } = this;
    const { text, method: rpcMethod } = message;
    const unattended = isUnattended(message);
    const url = await this.#endpoint;
    const headers = { "content-type": "application/json" };
    const response = await remote.request({ method: "POST", url, headers, body: text, rpcMethod, signal, unattended });
    if (response.statusCode < 300) return remote.network.reader.discard(response);
    const body = await remote.network.reader.whole(response);
    // The session is the stream, so a new session takes a new connection.
    if (response.statusCode === 404) this.receiver.lost(remote.refusal(response, body));
    else throw remote.refusal(response, body);
  }

  async #readStream(found: (endpoint: URL) => void): Promise<never> {
    const { remote } = this;
    const headers = { accept: "text/event-stream" };
    const response = await remote.request({ method: "GET", headers, signal: this.#listening });
    if (!isEventStream(response)) throw remote.refusal(response, await remote.network.reader.whole(response));
    await remote.network.reader.events(response, (event) => {
      if (event.event !== "endpoint") return this.receive(event);
      this.confirmed = true;
      found(new URL(flatten(event.data), remote.network.url));
    });
    throw new Fault("upstream_failed", "the server closed its event stream");
  }
}
