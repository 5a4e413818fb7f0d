import type { Logger } from "pino";
import { editString } from "../../protocol/content.js";
import { Fault } from "../../util/fault.js";
import { logFailure } from "../../util/log.js";
import { inNextTurn } from "../../util/turns.js";
import { shownFault } from "../upstreams/mount.js";
import type { UpdateHandler } from "../upstreams/subscribers.js";
import type { Upstream } from "../upstreams/upstream.js";
import { lookAgain, unknownResource, unknownToOne } from "../view/unknown.js";
import type { View } from "../view/view.js";
import type { Listener } from "./clients.js";

const MAX_SUBSCRIPTIONS = 1024;
const PER_TURN = 8;

interface Subscription {
  listener: Listener;
  exposed: string;
  /** The upstream that serves it, and the URI there. */
  bound?: { upstream: Upstream; uri: string; handler: UpdateHandler } | undefined;
}

/** The resource subscriptions of a session's clients. Each follows its URI from one upstream to the next. */
export class ResourceSubscriptions {
  /** By listener, and then by URI. */
  readonly #all = new Map<Listener, Map<string, Subscription>>();
  #count = 0;

  constructor(
    private readonly view: View,
    private readonly log: Logger,
  ) {}

  /**
   * Subscribes to as many of the first URIs as the session has room for, a few in each turn of the event loop, until `isOpen`
   * denies it. Resolves once each is accepted or refused.
   */
  async subscribeAll(listener: Listener, uris: Iterable<string>, isOpen: () => boolean): Promise<void> {
    // The reason is not logged, since a URI may hold a secret.
    const refused = () => this.log.debug("a subscription was refused");
    const settled: Promise<unknown>[] = [];
    const { view } = this;
    const left = [...uris].slice(0, MAX_SUBSCRIPTIONS);
    const hasRoom = () => this.#count < MAX_SUBSCRIPTIONS && isOpen();
    const subscribeSome = () => {
      for (const uri of left.splice(0, PER_TURN))
        if (hasRoom()) settled.push(this.subscribe(listener, uri).catch(refused));
    };
    subscribeSome();
    // Otherwise all that wait for the same catalog would go on in one turn.
    if (left.length) await view.whenLoaded({ filter: listener.filter });
    while (left.length) {
      await view.whenRoutable("resources");
      await inNextTurn(subscribeSome, view.runtime.clock);
    }
    await Promise.all(settled);
  }

  /** Resolves once the server has accepted. With `keep`, a refused subscription is tried again when the mounts change. */
  async subscribe(listener: Listener, exposed: string, keep = false): Promise<void> {
    const own = this.#all.get(listener) ?? new Map<string, Subscription>();
    if (own.has(exposed)) return;
    if (this.#count >= MAX_SUBSCRIPTIONS)
      throw new Fault("limit_reached", `a session can follow ${MAX_SUBSCRIPTIONS} resources`);
    const subscription = { listener, exposed };
    this.#all.set(listener, own.set(exposed, subscription));
    this.#count++;
    try {
      const { view } = this;
      const { filter } = listener;
      const locate = () => view.locate(exposed, filter);
      await lookAgain(view, { wanted: "resources", exposed, filter }, locate);
      const mount = locate()?.mount;
      if (!mount || !view.reaches(mount, filter))
        throw filter.server === undefined
          ? unknownResource(exposed, view, filter)
          : unknownToOne(view, filter, "resources", exposed);
      if (own.get(exposed) === subscription) await this.#bind(subscription);
    } catch (error) {
      if (!keep && own.get(exposed) === subscription) this.unsubscribe(listener, exposed);
      throw error;
    }
  }

  /** Without a URI, ends all of a listener's subscriptions. */
  unsubscribe(listener: Listener, exposed?: string): void {
    const own = this.#all.get(listener);
    for (const uri of exposed === undefined ? this.urisOf(listener) : [exposed]) {
      const subscription = own?.get(uri);
      if (!subscription) continue;
      own?.delete(uri);
      this.#count--;
      unbind(subscription);
    }
    if (!own?.size) this.#all.delete(listener);
  }

  urisOf(listener: Listener): string[] {
    return [...(this.#all.get(listener)?.keys() ?? [])];
  }

  /** Moves subscriptions to the upstreams that now serve their URIs. */
  rebind(): void {
    if (!this.#count) return;
    const { view } = this;
    const building = view.whenRoutable("resources");
    if (building) return void building.then(() => this.rebind(), logFailure(this.log, "subscriptions were not moved"));
    for (const subscription of [...this.#all.values()].flatMap((own) => [...own.values()])) {
      const { bound, exposed, listener } = subscription;
      const upstream = view.locate(exposed, listener.filter)?.mount.upstream;
      if (upstream ? upstream !== bound?.upstream : bound && !this.#isMounted(bound.upstream))
        this.#bind(subscription).catch(logFailure(this.log, "a subscription was not moved"));
    }
  }

  #isMounted(upstream: Upstream): boolean {
    return [...this.view.source.mounts.values()].some((mount) => mount.upstream === upstream);
  }

  async #bind(subscription: Subscription): Promise<void> {
    const { listener, exposed } = subscription;
    const { view } = this;
    const found = view.locate(exposed, listener.filter);
    if (found?.mount.upstream !== subscription.bound?.upstream) unbind(subscription);
    if (!found || !view.reaches(found.mount, listener.filter)) return;
    const { uri, mount } = found;
    const { upstream, entry } = mount;
    if (upstream.catalog?.capabilities.get("resources")?.get("subscribe")?.text !== "true")
      throw new Fault("unknown_method", `${entry.name} does not offer subscriptions`);
    const relay: UpdateHandler = (update) => {
      // A subscription is moved or ended only some turns after the change that unmounts its server.
      view.source.catchUp();
      if (!this.#isMounted(upstream) || !view.reaches(mount, listener.filter)) return;
      const renamed = editString(update, "uri", (named) => exposed + named.slice(uri.length));
      listener.notify("notifications/resources/updated", renamed);
    };
    const { handler } = (subscription.bound ??= { upstream, uri, handler: relay });
    await upstream.subscribe(uri, handler).catch((error: unknown) => {
      throw shownFault(Fault.from(error), entry, view.source.sessionId);
    });
  }
}

function unbind(subscription: Subscription): void {
  const { bound } = subscription;
  subscription.bound = undefined;
  bound?.upstream.unsubscribe(bound.uri, bound.handler);
}
