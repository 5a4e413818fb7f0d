import { isAppUri, showsApps, withApps, withoutApps } from "../../../protocol/apps.js";
import type { Json } from "../../../protocol/json/json.js";
import type { Catalog } from "../../catalog/catalog.js";
import type { SpecChooser } from "../../reconcile/reconciler.js";
import type { MountSet } from "../../sessions/mount-set.js";
import { mountIdOf } from "../../upstreams/mount.js";
import type { Pool } from "../../upstreams/pool.js";
import type { Holder, UpstreamSpec } from "../../upstreams/spec.js";
import type { Upstream } from "../../upstreams/upstream.js";

/** The two upstreams that could serve a mount to clients without apps. Both are held, so that their catalogs are known. */
interface Pair {
  readonly holder: Holder;
  /** It is told of apps. */
  readonly told: Upstream;
  /** It is not told, and exists only once `told` has shown an app. */
  readonly untold: Upstream | undefined;
  readonly choice: "told" | "untold";
}

/** Only a catalog that no call has shaped says what a server makes of the capability. */
const pristine = (upstream: Upstream | undefined) => upstream?.lists.shared?.catalog;

const appUrisOf = ({ lists }: Catalog) =>
  [...lists.resources.items, ...lists.resourceTemplates.items].map(({ name }) => name).filter(isAppUri);

/** Every session asks again whenever the server's state changes. */
const known = new WeakMap<Catalog, boolean>();

function hasApps(catalog: Catalog | undefined): boolean {
  if (!catalog) return false;
  const has =
    known.get(catalog) ??
    (catalog.lists.tools.items.some((tool) => tool.hasApp || tool.appOnly) || appUrisOf(catalog).length > 0);
  known.set(catalog, has);
  return has;
}

/** Other resources are data, which may differ in every list. */
const offerOf = (catalog: Catalog) =>
  JSON.stringify([catalog.lists.tools.hash, catalog.lists.prompts.hash, catalog.instructions, appUrisOf(catalog)]);

function choiceOf(told: Upstream, untold: Upstream | undefined): Pair["choice"] {
  const [offered, plain] = [pristine(told), pristine(untold)];
  if (!offered || !hasApps(offered)) return "told";
  return plain && offerOf(plain) === offerOf(offered) ? "told" : "untold";
}

const declaring = (spec: UpstreamSpec, clientCapabilities: Json): UpstreamSpec => ({
  ...spec,
  clientCapabilities,
  preview: spec.preview && { ...spec.preview, clientCapabilities },
});

/**
 * Decides whether the server of a mount is told of apps. A legacy server hears of capabilities once, so one that clients
 * share is told from the start. Clients without apps use that same server, unless it offers them something else when it is
 * not told: then they get a second one.
 */
export class Variants implements SpecChooser {
  /** The catalogs without apps that were found to be the same as those with them. */
  readonly #matched = new WeakSet<Catalog>();
  readonly #pairs = new WeakMap<MountSet, Map<string, Pair>>();

  constructor(
    private readonly pool: Pool,
    private readonly reconcile: (cause: string, set: MountSet) => void,
  ) {}

  choose(set: MountSet, specs: UpstreamSpec[]): { specs: UpstreamSpec[]; release(why: string): void } {
    const before = this.#pairs.get(set);
    const pairs = new Map<string, Pair>();
    this.#pairs.set(set, pairs);
    const chosen = specs.map((spec) => this.#chooseOne(set, spec, pairs, before?.get(mountIdOf(spec.entry))?.holder));
    const release = (why: string) => {
      for (const [id, { holder, told, untold, choice }] of before ?? []) {
        const now = pairs.get(id);
        for (const upstream of [told, untold])
          if (upstream !== now?.told && upstream !== now?.untold) upstream?.release(holder, why);
        // The server that was only asked for its catalog may hold a port or a file that the other needs.
        const left = choice === "told" ? told : untold;
        if (now && now.choice !== choice && left?.state === "ready" && !left.needed) void left.stop();
      }
    };
    return { specs: chosen, release };
  }

  #chooseOne(set: MountSet, spec: UpstreamSpec, pairs: Map<string, Pair>, earlier: Holder | undefined): UpstreamSpec {
    const id = mountIdOf(spec.entry);
    const isShared = spec.entry.scope !== "session";
    if (showsApps(set.clientCapabilities)) return isShared ? declaring(spec, withApps(spec.clientCapabilities)) : spec;
    const capabilities = isShared
      ? withApps(spec.clientCapabilities)
      : set.parent?.mounts.get(id)?.upstream.spec.clientCapabilities;
    if (!capabilities) return spec;
    const toldSpec = declaring(spec, capabilities);
    if (!showsApps(capabilities)) return toldSpec;
    const untoldSpec = declaring(spec, withoutApps(capabilities));
    const holder = earlier ?? this.#holderFor(set, id);
    const predecessor = set.mounts.get(id)?.upstream;
    const told = this.pool.hold(toldSpec, holder, predecessor);
    const untold = hasApps(pristine(told)) ? this.pool.hold(untoldSpec, holder, predecessor) : undefined;
    const choice = choiceOf(told, untold);
    const plain = pristine(untold);
    // No list checks the catalog of an upstream that is not used, so a new difference may only mean that it is old.
    if (plain && choice === "told") this.#matched.add(plain);
    else if (plain && this.#matched.delete(plain)) untold?.lists.shared?.drop();
    pairs.set(id, { holder, told, untold, choice });
    return choice === "told" ? toldSpec : untoldSpec;
  }

  /** A holder that keeps no server running, and has the set reconciled once the catalogs call for the other upstream. */
  #holderFor(set: MountSet, id: string): Holder {
    const review = () => {
      const pair = this.#pairs.get(set)?.get(id);
      if (pair?.holder === holder && choiceOf(pair.told, pair.untold) !== pair.choice)
        this.reconcile("a catalog showed what its server offers without apps", set.parent ?? set);
    };
    const holder: Holder = {
      isGlobal: true,
      isRestricted: true,
      silence: undefined,
      giveWay() {},
      // A list that waited for the catalog is answered after this.
      changed: () => queueMicrotask(review),
      soleClient: (upstream) => (set.mounts.get(id)?.upstream === upstream ? set.soleClient(upstream) : undefined),
    };
    return holder;
  }
}
