import { LISTS } from "../../protocol/capabilities.js";
import { rpcCodeOf } from "../../protocol/errors.js";
import { Json } from "../../protocol/json/json.js";
import { LEVELS } from "../../protocol/log-levels.js";
import type { Outcome } from "../../protocol/messages.js";
import { withTimeout } from "../../util/async.js";
import { backoff } from "../../util/backoff.js";
import { Fault } from "../../util/fault.js";
import type { Connection } from "./connection.js";
import { initialize } from "./handshake.js";

const ACKNOWLEDGE_MS = 2000;

/** What a server must keep in mind for the gateway (subscriptions, the log level), in the terms of its era. */
export class Standing {
  /** By URI: the server's acceptance, and how to end the subscription. */
  private readonly subscriptions = new Map<string, { accepted: Promise<unknown>; end: () => void }>();
  private readonly acknowledgements = new Map<number, () => void>();
  private level: number | undefined;
  private levelSet: Promise<unknown> | undefined;

  /** `missed` is called when notices may have been lost. */
  constructor(
    private readonly connection: Connection,
    private readonly missed: () => void,
  ) {
    connection.acknowledged = (id) => this.acknowledgements.get(id)?.();
    connection.missedNotifications = missed;
    connection.renewSession = async () => {
      await initialize(connection);
      this.restore();
    };
  }

  /** A modern server reports list changes only to a listener. */
  async watchLists(): Promise<void> {
    const { era, greeting } = this.connection;
    const kinds = LISTS.filter((kind) => greeting.get("capabilities")?.get(kind)?.get("listChanged")?.text === "true");
    if (era === "legacy" || !kinds.length) return;
    await this.listen(
      Object.fromEntries(kinds.map((kind) => [`${kind}ListChanged`, true])),
      this.missed,
    ).accepted.catch(() => {});
  }

  subscribe(uri: string): Promise<unknown> {
    const { connection, subscriptions } = this;
    const params = Json.of({ uri });
    const subscription =
      subscriptions.get(uri) ??
      (connection.era === "modern"
        ? this.listen({ resourceSubscriptions: [uri] })
        : {
            accepted: connection.request("resources/subscribe", params),
            end: () => void connection.request("resources/unsubscribe", params).catch(() => {}),
          });
    subscriptions.set(uri, subscription);
    return subscription.accepted;
  }

  unsubscribe(uri: string): void {
    this.subscriptions.get(uri)?.end();
    this.subscriptions.delete(uri);
  }

  /**
   * A legacy server has one log level for all, so it gets the most verbose that anyone wants. A client that chose none
   * wants every line. Returns what to wait for before the server can be relied on to know.
   */
  want(level: number | undefined): Promise<unknown> | undefined {
    const { connection } = this;
    if (this.level === undefined ? level === undefined : (level ?? 0) >= this.level) return this.levelSet;
    if (connection.era === "modern" || !connection.greeting.get("capabilities")?.get("logging")) return undefined;
    this.level = level ?? 0;
    const request = connection.request("logging/setLevel", Json.of({ level: LEVELS[this.level] }));
    const set = withTimeout(request, ACKNOWLEDGE_MS)
      .catch(() => {})
      .then(() => {
        if (this.levelSet === set) this.levelSet = undefined;
      });
    return (this.levelSet = set);
  }

  private restore(): void {
    const { level } = this;
    const uris = [...this.subscriptions.keys()];
    this.level = undefined;
    this.subscriptions.clear();
    void this.want(level);
    for (const uri of uris) this.subscribe(uri).catch(() => {});
    this.missed();
  }

  /** Holds a listen request open, and opens it again whenever it ends. */
  private listen(filter: object, reopened?: () => void) {
    const { connection } = this;
    const params = Json.of({ notifications: filter });
    let end = () => {};
    let failures = 0;
    const open = (accept: () => void, refuse?: (fault: Fault) => void): void => {
      const since = Date.now();
      const settle = (outcome: Outcome) => {
        this.acknowledgements.delete(id);
        if (outcome instanceof Fault) refuse?.(outcome);
        if (connection.fault || (outcome instanceof Fault && [-32601, -32602].includes(rpcCodeOf(outcome)))) return;
        failures = Date.now() - since > 10_000 ? 1 : failures + 1;
        const timer = setTimeout(() => open(() => reopened?.()), backoff(failures)).unref();
        end = () => clearTimeout(timer);
      };
      let id = 0;
      const exchange = connection.start({ method: "subscriptions/listen", params, timeout: Infinity, settle });
      if (exchange.over) return;
      this.acknowledgements.set((id = exchange.id), accept);
      end = () => {
        this.acknowledgements.delete(id);
        exchange.cancel("no client is subscribed");
      };
    };
    return { accepted: withTimeout(new Promise<void>(open), ACKNOWLEDGE_MS), end: () => end() };
  }
}
