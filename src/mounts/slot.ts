import type { Mask } from "../config/secrets/mask.js";
import type { Settings } from "../config/settings.js";
import type { Fault } from "../util/fault.js";
import { withTimeout } from "../util/async.js";
import type { Address, CatalogCache } from "./catalog/cache.js";
import type { Catalog } from "./catalog/catalog.js";
import { Health } from "./health.js";

export interface Member {
  /** Has the server fill the slot. False if this member cannot, so that another is asked. */
  fill(): Promise<boolean>;
  slotChanged(): void;
}

/** The one catalog of all upstreams that would start the same server. However many need it, one fetches it. */
export class Slot {
  catalog: Catalog | undefined;
  /** Of its fetches. */
  readonly health = new Health();
  /** What a list waits for. */
  pending: Promise<unknown> | undefined;
  readonly members = new Set<Member>();
  private fetching: Promise<void> | undefined;
  private checkedAt = 0;
  private retry?: NodeJS.Timeout;

  constructor(
    readonly address: Address,
    private readonly mask: Mask,
    private readonly cache: CatalogCache,
    private readonly settings: Settings,
  ) {
    const cached = cache.read(address, mask);
    this.catalog = cached?.catalog;
    this.checkedAt = cached?.fetchedAt ?? 0;
  }

  /** Fetches a missing catalog. With `listed`, also an old one, or one whose fetch failed a while ago. */
  ensure(listed: boolean): void {
    const { catalog, health } = this;
    if (!catalog && !health.fault) this.fetch(!this.fetching);
    else if (listed && (catalog ? Date.now() - this.checkedAt > this.settings.catalogAge : health.due))
      this.fetch(false);
  }

  refresh(): void {
    this.health.forgive();
    this.fetch(true);
  }

  publish(catalog: Catalog): void {
    this.catalog = catalog;
    this.health.forgive();
    this.checkedAt = Date.now();
    this.cache.write(this.address, catalog, this.mask);
    this.changed();
  }

  fail(fault: Fault): void {
    const { health } = this;
    health.failed(fault);
    clearTimeout(this.retry);
    if (!this.catalog && health.retriable)
      this.retry = setTimeout(() => this.catalog ?? this.fetch(false), health.pause(2)).unref();
    this.changed();
  }

  private fetch(awaited: boolean): void {
    this.checkedAt = Date.now();
    this.fetching ??= this.askMembers().finally(() => (this.fetching = undefined));
    if (!awaited) return;
    this.pending ??= withTimeout(this.fetching, this.settings.listTimeout).then(() => {
      this.pending = undefined;
      this.changed();
    });
  }

  private async askMembers(): Promise<void> {
    for (const member of this.members) if (await member.fill()) return;
  }

  private changed(): void {
    for (const member of this.members) member.slotChanged();
  }
}
