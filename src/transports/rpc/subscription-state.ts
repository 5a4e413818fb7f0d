import type { Runtime } from "../../config/runtime.js";
import { LISTS } from "../../protocol/capabilities.js";
import { RpcCode, rpcCodeOf } from "../../protocol/errors.js";
import { Json } from "../../protocol/json/json.js";
import { LEVELS } from "../../protocol/log-levels.js";
import type { Outcome } from "../../protocol/messages.js";
import type { Era } from "../../protocol/versions.js";
import { deferred, withTimeout } from "../../util/async.js";
import { Backoff } from "../../util/backoff.js";
import { Fault } from "../../util/fault.js";
import { logFailure } from "../../util/log.js";
import { Backlog } from "../../util/turns.js";
import type { PendingRequest } from "./pending-request.js";
import type { UpstreamRequest } from "./request.js";

const ACKNOWLEDGE_MS = 2000;
/** A listen request that stayed open this long was not failing in a loop. */
const STABLE_MS = 10_000;
/** Once a server holds this many subscriptions, further ones are made and ended in turns. */
const MANY = 32;

/** The connection, as subscriptions use it. */
interface SubscriptionChannel {
  readonly era: Era;
  readonly serverCapabilities: Json;
  readonly fault: Fault | undefined;
  start(request: UpstreamRequest): PendingRequest;
  request(method: string, params: Json): Promise<Json>;
  missedNotifications(): void;
}

interface ServerSubscription {
  accepted: Promise<unknown>;
  end(): void;
}

/** The subscriptions and the log level that a server holds for the gateway, in the terms of the server's era. */
export class SubscriptionState {
  readonly #byUri = new Map<string, ServerSubscription>();
  /** By the id of a listen request: what to call when the server acknowledges it. */
  readonly #acknowledgements = new Map<number, () => void>();
  /** The subscribing and unsubscribing that waits its turn. */
  #unsent: Backlog<() => void> | undefined;
  #level: number | undefined;
  #settingLevel: Promise<unknown> | undefined;

  constructor(
    private readonly channel: SubscriptionChannel,
    private readonly runtime: Runtime,
  ) {}

  /** A modern server reports list changes only on a listen request. */
  async watchLists(): Promise<void> {
    const { channel } = this;
    const lists = LISTS.filter((list) => channel.serverCapabilities.get(list)?.get("listChanged")?.text === "true");
    if (channel.era === "legacy" || !lists.length) return;
    const filter = Object.fromEntries(lists.map((list) => [`${list}ListChanged`, true]));
    await this.#listen(filter, () => channel.missedNotifications()).accepted.catch(this.#logFailure("listen"));
  }

  subscribe(uri: string): Promise<unknown> {
    const known = this.#byUri.get(uri);
    if (known) return known.accepted;
    let sent: ServerSubscription | undefined;
    const { promise, resolve } = deferred();
    const subscription = {
      accepted: promise.then(() => (sent ?? this.#byUri.get(uri))?.accepted),
      end: () => this.#inOrder(() => sent?.end()),
    };
    this.#byUri.set(uri, subscription);
    this.#inOrder(() => {
      // It may have been ended meanwhile, or replaced by `restore`.
      if (this.#byUri.get(uri) === subscription) sent = this.#send(uri);
      resolve();
    });
    return subscription.accepted;
  }

  unsubscribe(uri: string): void {
    this.#byUri.get(uri)?.end();
    this.#byUri.delete(uri);
  }

  acknowledged(id: number): void {
    this.#acknowledgements.get(id)?.();
  }

  /**
   * A legacy server has one log level for all clients, so it gets the most verbose that any has asked for. A client
   * that set none wants every message. Returns a promise while the server has yet to confirm its level.
   */
  setLogLevel(level: number | undefined): Promise<unknown> | undefined {
    const { channel } = this;
    if (this.#level === undefined ? level === undefined : (level ?? 0) >= this.#level) return this.#settingLevel;
    if (channel.era === "modern" || !channel.serverCapabilities.get("logging")) return undefined;
    this.#level = level ?? 0;
    const request = channel.request("logging/setLevel", Json.of({ level: LEVELS[this.#level] }));
    const setting = withTimeout(request, ACKNOWLEDGE_MS, this.runtime.clock)
      .catch(this.#logFailure("set the log level"))
      .then(() => {
        if (this.#settingLevel === setting) this.#settingLevel = undefined;
      });
    return (this.#settingLevel = setting);
  }

  /** Tells a server with a new session, or a new process, all of it again, and subscribes to `uris` too. */
  restore(uris: Iterable<string> = []): void {
    const level = this.#level;
    const all = new Set([...this.#byUri.keys(), ...uris]);
    this.#level = undefined;
    this.#byUri.clear();
    void this.setLogLevel(level);
    for (const uri of all) this.subscribe(uri).catch(this.#logFailure("subscribe again"));
  }

  #inOrder(send: () => void): void {
    if (this.#byUri.size <= MANY && !this.#unsent?.whenEmpty) send();
    else (this.#unsent ??= new Backlog((each) => each(), this.runtime)).add(send);
  }

  #send(uri: string): ServerSubscription {
    const { channel } = this;
    if (channel.era === "modern") return this.#listen({ resourceSubscriptions: [uri] });
    const params = Json.of({ uri });
    return {
      accepted: channel.request("resources/subscribe", params),
      end: () => void channel.request("resources/unsubscribe", params).catch(this.#logFailure("unsubscribe")),
    };
  }

  /** Keeps a listen request open, and sends it again whenever it ends. */
  #listen(filter: object, reopened?: () => void): ServerSubscription {
    const { clock } = this.runtime;
    const params = Json.of({ notifications: filter });
    const backoff = new Backoff(clock, STABLE_MS);
    let end: () => void;
    const open = (accept: () => void, refuse?: (fault: Fault) => void): void => {
      let id = 0;
      const settle = (outcome: Outcome) => {
        const code = outcome instanceof Fault && rpcCodeOf(outcome);
        this.#acknowledgements.delete(id);
        if (outcome instanceof Fault) refuse?.(outcome);
        if (this.channel.fault || code === RpcCode.MethodNotFound || code === RpcCode.InvalidParams) return;
        backoff.failed();
        end = clock.after(backoff.delay(), () => open(() => reopened?.()));
      };
      backoff.started();
      const pending = this.channel.start({ method: "subscriptions/listen", params, timeout: Infinity, settle });
      if (!pending.isOpen) return;
      this.#acknowledgements.set((id = pending.id), accept);
      end = () => {
        this.#acknowledgements.delete(id);
        pending.cancel("no client is subscribed");
      };
    };
    return { accepted: withTimeout(new Promise<void>(open), ACKNOWLEDGE_MS, clock), end: () => end?.() };
  }

  #logFailure(action: string) {
    return logFailure(this.runtime.log, `could not ${action}`);
  }
}
