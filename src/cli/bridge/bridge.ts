import { setTimeout as sleep } from "node:timers/promises";
import { readError } from "../../protocol/errors.js";
import type { Bytes } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { idOf, type Message, readMessage, response } from "../../protocol/messages.js";
import { Fault } from "../../util/fault.js";
import { LegacyState, REOPEN_MS } from "./legacy.js";
import type { Link } from "./link.js";
import { ModernHeaders, seamless, versionOf } from "./modern.js";
import { type Ending, errorIn, refusalOf, travel, type Trip } from "./trip.js";

/** Methods that run nothing, and may be sent again when their answer is lost. */
const REPEATABLE = /^(?:initialize|ping|server\/discover|.*\/list)$/;
const ATTEMPTS = 5;
const LOST =
  "the connection to the Patchbay daemon was lost before it answered. The request may have run, so it was not sent again";

/** A line of the client's on its way. */
interface Passage {
  json: Json;
  message: Message;
  modern: boolean;
  /** The ids that still need an answer; a batch has several. */
  owed: Set<Bytes>;
  trip?: Trip;
  cancelled?: boolean;
}

/** Carries a stdio client's messages to `/mcp` and the answers back, as the bytes that they are. */
export class Bridge {
  private readonly passages = new Map<Passage, Promise<void>>();
  private readonly legacy: LegacyState;
  private readonly modern: ModernHeaders;

  constructor(
    private readonly link: Link,
    private readonly write: (text: Bytes) => void,
  ) {
    this.legacy = new LegacyState(link, write);
    this.modern = new ModernHeaders(link);
  }

  receive(line: Buffer): void {
    let json: Json;
    try {
      json = Json.parse(line, Infinity, false);
    } catch (error) {
      if (line.toString().trim()) this.write(response(Json.NULL, Fault.from(error, "parse_error")));
      return;
    }
    const message = readMessage(json);
    if (message.method === "notifications/cancelled" && this.cancel(message.params.get("requestId"))) return;
    const requests = (json.isArray ? json.items : [json]).filter((each) => each.get("method") && each.get("id"));
    const owed = new Set(requests.map((each) => (idOf(each) ?? Json.NULL).text));
    const passage = { json, message, owed, modern: versionOf(message) !== undefined };
    const done = this.carry(passage)
      .catch((error: unknown) => this.fail(passage, Fault.from(error, "unavailable")))
      .then(() => void this.passages.delete(passage));
    this.passages.set(passage, done);
    if (message.method === "initialize") this.legacy.hold(done);
  }

  /** Resolves once everything but the listen streams has been answered. */
  async drained(): Promise<void> {
    for (const [{ message }, done] of this.passages) if (message.method !== "subscriptions/listen") await done;
  }

  /** Answers with `fault` whatever `drained` still waits for. False if nothing was owed. */
  abandon(fault: Fault): boolean {
    const open = [...this.passages.keys()].filter(
      ({ message, owed }) => owed.size && message.method !== "subscriptions/listen",
    );
    for (const passage of open) {
      this.fail(passage, fault);
      passage.cancelled = true;
      passage.trip?.hangUp();
    }
    return open.length > 0;
  }

  /** True if that settles it: a modern request is cancelled by hanging up, and one not yet sent by not sending it. */
  private cancel(id: Json | undefined): boolean {
    const passage = [...this.passages.keys()].find(({ message }) => id && message.id?.value === id.value);
    if (!passage?.owed.size) return false;
    passage.cancelled = true;
    passage.owed.clear();
    if (passage.modern) passage.trip?.hangUp();
    return passage.modern || !passage.trip;
  }

  private async carry(passage: Passage): Promise<void> {
    const { json, message, modern, owed } = passage;
    const { method = "" } = message;
    const listens = modern && method === "subscriptions/listen";
    const event = listens ? seamless(this.write) : (text: Bytes) => this.pass(passage, text);
    if (this.legacy.greeting) await this.legacy.greeting;
    // A client may ping before `initialize`, when HTTP has no session to carry it.
    if (method === "ping" && message.id && !modern && !this.legacy.isGreeted)
      return this.write(response(message.id, Json.EMPTY));

    for (let attempt = 1; ; attempt++) {
      const line = this.link.line ?? (await this.link.reach(owed.size > 0 && !(listens && attempt > 1)));
      if (passage.cancelled) return;
      const headers = modern ? this.modern.of(message) : this.legacy.headers;
      passage.trip = travel(line, json.text, headers, event);
      const ending = await passage.trip.ended;
      passage.trip = undefined;
      if (passage.cancelled) return;
      const refusal = refusalOf(ending);
      if (ending.unsent || refusal === "unavailable") line.drop();
      else if (refusal === "unknown_session" && !modern) await this.legacy.renew(line, headers);
      else if (listens ? ending.body : ending.status || !REPEATABLE.test(method)) {
        const mismatch = modern && method === "tools/call" && errorIn(ending)?.get("code")?.number === -32020;
        if (!mismatch || !(await this.modern.learn(message, headers))) return this.finish(passage, ending);
      } else await sleep(REOPEN_MS);
      if (attempt >= ATTEMPTS && !listens) return this.finish(passage, ending);
    }
  }

  private pass({ owed }: Passage, text: Bytes): void {
    const { id, method } = readMessage(new Json(text));
    if (id && method === undefined) owed.delete(id.text);
    this.write(text);
  }

  private finish(passage: Passage, ending: Ending): void {
    const { status, body, clientId } = ending;
    if (clientId) this.legacy.greeted(passage.json.text, clientId);
    if (passage.message.method === "notifications/initialized") void this.legacy.follow();
    if (status === 200 && body) return this.write(body);
    // A refusal of the HTTP request may carry no id, so it is answered under those that are owed.
    const error = errorIn(ending);
    const reason = status < 300 ? LOST : `the Patchbay daemon answered with status ${status}`;
    if (passage.owed.size) this.fail(passage, error ? readError(error) : new Fault("unavailable", reason));
  }

  private fail({ owed }: Passage, fault: Fault): void {
    for (const id of owed) this.write(response(new Json(id), fault));
  }
}
