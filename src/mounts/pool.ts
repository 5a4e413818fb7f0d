import type { Entry } from "../config/entry.js";
import type { Json } from "../protocol/json/json.js";
import type { Services } from "../transports/rpc/services.js";
import { CatalogCache } from "./catalog/cache.js";
import type { Events } from "./events.js";
import { Slot } from "./slot.js";
import { Starts } from "./starts.js";
import { type Holder, Upstream } from "./upstream.js";

/** What decides whether two mounts are served by one upstream. */
export interface Wanted {
  entry: Entry;
  /** The session or the workspace that it is private to; empty if shared. */
  owner: string;
  offer: Json;
  workspace: string | undefined;
}

export const lineageOf = ({ owner, entry }: Wanted): string => `${entry.scope}\0${owner}\0${entry.name}`;
const keyOf = (lineage: string, entry: Entry, offer: Json) => `${lineage}\0${entry.key}\0${offer.text}`;

/** Every upstream, counted by its holders, so that what a change leaves alone keeps its process. */
export class Pool {
  readonly starts: Starts;
  private readonly upstreams = new Map<string, Upstream>();
  private readonly slots = new Map<string, Slot>();
  private readonly stopping = new Map<string, Promise<unknown>>();
  private readonly cache: CatalogCache;

  constructor(
    readonly services: Services,
    readonly events: Events,
  ) {
    this.starts = new Starts(services.settings);
    this.cache = new CatalogCache(services.settings, services.log);
  }

  /** The holder must `release` it. */
  hold(wanted: Wanted, holder: Holder): Upstream {
    const { entry, offer, workspace } = wanted;
    const lineage = lineageOf(wanted);
    const key = keyOf(lineage, entry, offer);
    const upstream = this.upstreams.get(key) ?? new Upstream(entry, offer, workspace, lineage, this);
    this.upstreams.set(key, upstream);
    upstream.holders.add(holder);
    return upstream;
  }

  /** The last release stops an upstream, once its calls have finished. */
  release(upstream: Upstream, holder: Holder): void {
    upstream.holders.delete(holder);
    if (upstream.calls.size) return;
    if (!upstream.holders.size) this.drop(upstream);
    // The daemon's own hold keeps only shared servers running.
    else if (upstream.entry.scope !== "shared" && !upstream.hasAgent) void upstream.stop();
  }

  drop(upstream: Upstream): void {
    const key = keyOf(upstream.lineage, upstream.entry, upstream.offer);
    if (this.upstreams.get(key) !== upstream) return;
    this.upstreams.delete(key);
    void upstream.stop();
    this.unfile(upstream);
  }

  /** Gives an upstream the slot that fits its files as they are now. */
  file(upstream: Upstream): void {
    const { entry, offer, workspace, slot: old } = upstream;
    const address = this.cache.addressOf(entry, offer, workspace);
    if (old?.address.key === address.key && old.address.stamp === address.stamp) return;
    this.unfile(upstream);
    const id = address.key + address.stamp;
    const slot = this.slots.get(id) ?? new Slot(address, entry.mask, this.cache, this.services.settings);
    this.slots.set(id, slot);
    slot.members.add(upstream);
    upstream.slot = slot;
    upstream.inherited = slot.catalog ? undefined : (old?.catalog ?? upstream.inherited);
    if (old) upstream.slotChanged();
  }

  /** Notes a stop that the next start in this lineage must wait for. */
  track(lineage: string, stop: Promise<unknown>): void {
    const all: Promise<unknown> = Promise.allSettled([this.stopping.get(lineage), stop]).then(
      () => this.stopping.get(lineage) === all && this.stopping.delete(lineage),
    );
    this.stopping.set(lineage, all);
  }

  vacated(lineage: string): Promise<unknown> {
    return this.stopping.get(lineage) ?? Promise.resolve();
  }

  async close(): Promise<void> {
    for (const upstream of this.upstreams.values()) {
      upstream.holders.clear();
      this.drop(upstream);
    }
    await Promise.all(this.stopping.values());
  }

  private unfile(upstream: Upstream): void {
    const { slot } = upstream;
    if (slot?.members.delete(upstream) && !slot.members.size) this.slots.delete(slot.address.key + slot.address.stamp);
  }
}
