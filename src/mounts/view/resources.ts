import { editString } from "../../protocol/content.js";
import { Fault } from "../../util/fault.js";
import { aliasOf, aliasTag, fitOf, readAlias } from "./names.js";
import type { Listener, Mount, Session } from "../session.js";
import { sessionFlag } from "../policy/visibility.js";
import type { Sink } from "../subscribers.js";
import type { Upstream } from "../upstream.js";

/** Past these a link is handed out as an alias, which needs no memory. */
const MAX_LINKS = 4096;
const MAX_LINK_LENGTH = 2048;
const SELF_CONTAINED = /^(?:https?|data):/;
const MAX_SUBSCRIPTIONS = 1024;

export interface Located {
  mount: Mount;
  /** The URI as its server knows it. */
  uri: string;
}

interface Subscription {
  listener: Listener;
  exposed: string;
  bound?: { upstream: Upstream; uri: string; sink: Sink } | undefined;
}

/** Which of a session's mounts a URI belongs to, and which URIs its clients follow. */
export class Resources {
  /** The URIs that results handed out and no list explains, each with its mount. */
  readonly links = new Map<string, string>();
  private subscriptions: Subscription[] = [];

  constructor(private readonly session: Session) {}

  /** Routes by alias, list, link and template, in that order. */
  locate(exposed: string): Located | undefined {
    const { mounts, view } = this.session;
    const alias = readAlias(exposed);
    const aliased = alias && [...mounts.values()].find(({ id }) => aliasTag(id) === alias.tag);
    if (alias && aliased) return { mount: aliased, uri: alias.uri };
    const templates = view.table("resourceTemplates").routes;
    let owner =
      view.table("resources").routes.get(exposed)?.mountId ??
      this.links.get(exposed) ??
      templates.get(exposed)?.mountId;
    let best = owner ? Infinity : -1;
    for (const route of owner ? [] : templates.values()) {
      const fit = fitOf(route.exposed, exposed);
      if (fit > best) [best, owner] = [fit, route.mountId];
    }
    const mount = mounts.get(owner ?? "");
    return mount && { mount, uri: exposed };
  }

  /** The form in which a mount's URI is given to clients, so that it leads back to that mount. */
  expose(mountId: string, uri: string): string {
    const found = this.locate(uri);
    if (found) return found.mount.id === mountId && found.uri === uri ? uri : aliasOf(mountId, uri);
    // A web link may be meant for a browser, so it is never aliased for want of room: an older one gives way.
    const usableAsIs = SELF_CONTAINED.test(uri);
    if (usableAsIs && this.links.size >= MAX_LINKS) {
      for (const old of this.links.keys()) if (SELF_CONTAINED.test(old) && this.links.delete(old)) break;
    }
    if (this.links.size >= MAX_LINKS || uri.length > MAX_LINK_LENGTH) return usableAsIs ? uri : aliasOf(mountId, uri);
    // A copy: a slice would keep the whole result alive.
    this.links.set(Buffer.from(uri).toString(), mountId);
    this.session.hub.sessions.saveSoon(this.session);
    return uri;
  }

  /** Resolves once the server has accepted. With `lasting`, a refusal leaves it to be tried again as mounts change. */
  async subscribe(listener: Listener, exposed: string, lasting = false): Promise<void> {
    if (this.followedBy(listener).includes(exposed)) return;
    if (this.subscriptions.length >= MAX_SUBSCRIPTIONS)
      throw new Fault("limit_reached", `a session can follow ${MAX_SUBSCRIPTIONS} resources`);
    const subscription = { listener, exposed };
    this.subscriptions.push(subscription);
    try {
      await this.session.view.settled();
      if (!this.locate(exposed)) throw unknownResource(exposed);
      if (this.subscriptions.includes(subscription)) await this.bind(subscription);
    } catch (error) {
      if (!lasting) this.unsubscribe(listener, exposed);
      throw error;
    }
  }

  /** Without a URI, ends all of a listener's subscriptions. */
  unsubscribe(listener: Listener, exposed?: string): void {
    const ended = this.subscriptions.filter(
      (each) => each.listener === listener && (exposed ?? each.exposed) === each.exposed,
    );
    this.subscriptions = this.subscriptions.filter((each) => !ended.includes(each));
    for (const subscription of ended) unbind(subscription);
  }

  followedBy(listener: Listener): string[] {
    return this.subscriptions.filter((each) => each.listener === listener).map(({ exposed }) => exposed);
  }

  /** Moves subscriptions to the upstreams that now serve their URIs. */
  rebind(): void {
    for (const subscription of this.subscriptions) {
      const { bound, exposed } = subscription;
      const stillMounted = () => [...this.session.mounts.values()].some(({ upstream }) => upstream === bound?.upstream);
      const upstream = this.locate(exposed)?.mount.upstream;
      if (upstream ? upstream !== bound?.upstream : !stillMounted()) this.bind(subscription).catch(() => {});
    }
  }

  private async bind(subscription: Subscription): Promise<void> {
    const { listener, exposed } = subscription;
    const found = this.locate(exposed);
    if (!found) return unbind(subscription);
    const { uri, mount } = found;
    const { upstream } = mount;
    if (subscription.bound?.upstream !== upstream) {
      unbind(subscription);
      if (upstream.catalog?.capabilities.get("resources")?.get("subscribe")?.text !== "true") {
        throw new Fault("unknown_method", `${mount.entry.name} does not offer subscriptions`);
      }
      const sink: Sink = (params) =>
        listener.notify(
          "notifications/resources/updated",
          editString(params, "uri", (named) => exposed + named.slice(uri.length)),
        );
      subscription.bound = { upstream, uri, sink };
      upstream.subscribers.add(uri, sink);
    }
    try {
      const run = await upstream.start(true);
      if (subscription.bound?.upstream === upstream) await run.line?.standing.subscribe(uri);
    } catch (error) {
      throw upstream.explain(Fault.from(error), sessionFlag(this.session, mount.entry.group));
    }
  }
}

function unbind(subscription: Subscription): void {
  if (!subscription.bound) return;
  const { upstream, uri, sink } = subscription.bound;
  subscription.bound = undefined;
  upstream.subscribers.remove(uri, sink, upstream.run?.line?.standing);
  if (!upstream.calls.size) upstream.rest();
}

export const unknownResource = (uri: string): Fault =>
  new Fault(
    "unknown_resource",
    `no mounted server lists, links to or has a template for ${JSON.stringify(uri.slice(0, 500))}`,
    { data: { uri } },
  );
