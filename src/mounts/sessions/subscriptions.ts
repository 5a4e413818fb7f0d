import type { Logger } from "pino";
import { editString } from "../../protocol/content.js";
import { Fault } from "../../util/fault.js";
import { logFailure } from "../../util/log.js";
import { shownFault } from "../upstreams/mount.js";
import type { UpdateHandler } from "../upstreams/subscribers.js";
import type { Upstream } from "../upstreams/upstream.js";
import { lookAgain, unknownResource, unknownToOne } from "../view/unknown.js";
import type { View } from "../view/view.js";
import type { Listener } from "./clients.js";

const MAX_SUBSCRIPTIONS = 1024;

interface Subscription {
  listener: Listener;
  exposed: string;
  /** The upstream that serves it, and the URI there. */
  bound?: { upstream: Upstream; uri: string; handler: UpdateHandler } | undefined;
}

/** The resource subscriptions of a session's clients. Each follows its URI from one upstream to the next. */
export class ResourceSubscriptions {
  #all: Subscription[] = [];

  constructor(
    private readonly view: View,
    private readonly log: Logger,
  ) {}

  /** Resolves once the server has accepted. With `keep`, a refused subscription is tried again when the mounts change. */
  async subscribe(listener: Listener, exposed: string, keep = false): Promise<void> {
    if (this.urisOf(listener).includes(exposed)) return;
    if (this.#all.length >= MAX_SUBSCRIPTIONS)
      throw new Fault("limit_reached", `a session can follow ${MAX_SUBSCRIPTIONS} resources`);
    const subscription = { listener, exposed };
    this.#all.push(subscription);
    try {
      const { view } = this;
      const locate = () => view.locate(exposed, listener.filter);
      await lookAgain(view, { wanted: "resources", exposed, filter: listener.filter }, locate);
      const mount = locate()?.mount;
      const { filter } = listener;
      if (!mount || !view.reaches(mount, filter))
        throw filter.server === undefined
          ? unknownResource(exposed, view, filter)
          : unknownToOne(view, filter, "resources", exposed);
      if (this.#all.includes(subscription)) await this.#bind(subscription);
    } catch (error) {
      if (!keep) this.unsubscribe(listener, exposed);
      throw error;
    }
  }

  /** Without a URI, ends all of a listener's subscriptions. */
  unsubscribe(listener: Listener, exposed?: string): void {
    const ends = (each: Subscription) => each.listener === listener && (exposed ?? each.exposed) === each.exposed;
    const ended = this.#all.filter(ends);
    this.#all = this.#all.filter((each) => !ends(each));
    for (const subscription of ended) unbind(subscription);
  }

  urisOf(listener: Listener): string[] {
    return this.#all.filter((each) => each.listener === listener).map(({ exposed }) => exposed);
  }

  /** Moves subscriptions to the upstreams that now serve their URIs. */
  rebind(): void {
    for (const subscription of this.#all) {
      const { bound, exposed, listener } = subscription;
      const { view } = this;
      const isMounted = () => [...view.source.mounts.values()].some(({ upstream }) => upstream === bound?.upstream);
      const upstream = view.locate(exposed, listener.filter)?.mount.upstream;
      if (upstream ? upstream !== bound?.upstream : !isMounted())
        this.#bind(subscription).catch(logFailure(this.log, "a subscription was not moved"));
    }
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
      const renamed = editString(update, "uri", (named) => exposed + named.slice(uri.length));
      if (view.reaches(mount, listener.filter)) listener.notify("notifications/resources/updated", renamed);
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
