import type { GroupConfig, Groups, SessionConfig } from "../../config/config.js";
import type { Resolved } from "../../config/entry.js";
import type { Runtime } from "../../config/runtime.js";
import { Backlog } from "../../util/turns.js";
import type { Switches } from "../policy/switches.js";
import type { MountSet } from "../sessions/mount-set.js";
import { type Mount, mountIdOf } from "../upstreams/mount.js";
import type { Pool } from "../upstreams/pool.js";
import type { UpstreamSpec } from "../upstreams/spec.js";
import type { Upstream } from "../upstreams/upstream.js";
import { suffixOf } from "../view/names.js";
import { plan, type Planned } from "./plan.js";
import { specOf } from "./specs.js";

/** Where entries come from. `watch` keeps a config's files watched until `unwatch`. */
export interface EntrySource {
  groups(config: SessionConfig): Groups;
  watch(config: SessionConfig): void;
  unwatch(config: SessionConfig): void;
}

/** May give a server other client capabilities than its entry calls for. */
export interface SpecChooser {
  /** Returns `spec`, or one in its place. Every set that holds the upstream of `spec` is then asked again. */
  choose(set: MountSet, spec: UpstreamSpec): UpstreamSpec;
}

interface ReconcileOptions {
  /** Changes the mounts of a session with a running mark too. */
  force?: boolean;
  /** Why the set gives up its servers, as those who called them are told. */
  why?: string | undefined;
  /** Entries that must go at once, even from a session with a running mark. The calls on them are cancelled. */
  revoked?: (entry: Resolved) => boolean;
}

/**
 * Mounts change in one way only: `reconcile` works out what a set should hold, and moves it there in one step. After a
 * change for many sets, those with nothing under way are outdated for a moment. Whoever serves a request with a set calls
 * `catchUp` first, so no request sees that.
 */
export class Reconciler {
  readonly #active = new Set<MountSet>();
  readonly #outdated: Backlog<MountSet>;
  /** Of the latest change for many sets, for the log. */
  #cause = "";
  #closed = false;

  constructor(
    private readonly entries: EntrySource,
    private readonly switches: Switches,
    private readonly pool: Pool,
    private readonly chooser: SpecChooser,
    private readonly runtime: Runtime,
  ) {
    this.#outdated = new Backlog((set) => this.reconcile(this.#cause, set), runtime);
  }

  /** The sets that hold mounts: the global one, and those of active sessions. Their mounts may be outdated. */
  get active(): MountSet[] {
    return [...this.#active];
  }

  /** Like `active`, for a caller that looks at the mounts of every set. */
  get current(): MountSet[] {
    for (const set of this.active) this.catchUp(set);
    return this.active;
  }

  /** Resolves when no set is outdated. `undefined` if none is. */
  get whenCurrent(): Promise<void> | undefined {
    return this.#outdated.whenEmpty;
  }

  catchUp(set: MountSet): void {
    if (this.#outdated.delete(set)) this.reconcile(this.#cause, set);
  }

  /** Reconciles at once the sets that have calls or that `options` may concern, and the others in turns. */
  reconcileAll(cause: string, sets: MountSet[], optionsFor?: (set: MountSet) => ReconcileOptions): void {
    const isUrgent = ({ session, callCount }: MountSet) => !session || callCount > 0 || (optionsFor && session.mark);
    this.#cause = cause;
    for (const set of sets) this.#outdated.add(set);
    if (this.whenCurrent) this.pool.reconcilingUntil(this.whenCurrent);
    for (const set of sets) if (isUrgent(set)) this.reconcile(cause, set, optionsFor?.(set));
    this.#outdated.start();
  }

  /** The config that a set has, or would get now if it were active and had no running mark. */
  currentGroups(set: MountSet): Groups {
    this.catchUp(set);
    return (!set.session?.mark && set.groups) || this.entries.groups(set.config);
  }

  plan(set: MountSet, groups: Groups): Planned[] {
    const { workspace, off } = set.config;
    return plan(groups, [...this.switches.offIn(workspace), ...off], this.runtime.settings.toolNames).filter(
      ({ entry }) => set.view.mayReach(entry) && set.wants(entry, groups),
    );
  }

  /** Call this after anything that may change a set's mounts. An upstream that is still wanted keeps its process. */
  reconcile(cause: string, set: MountSet, { force, why: given, revoked }: ReconcileOptions = {}): void {
    this.#outdated.delete(set);
    const isActive = !this.#closed && (set.session?.state ?? "active") === "active";
    if (!isActive && !set.groups) return;
    if (revoked) set.cancelCalls(cause, ({ target }) => revoked(target.mount.entry));
    if (isActive) {
      this.#active.add(set);
      this.entries.watch(set.config);
    } else {
      this.#active.delete(set);
      this.entries.unwatch(set.config);
    }
    const held = set.session?.mark && !force && set.groups;
    const groups = isActive ? (held ? without(held, revoked) : this.entries.groups(set.config)) : undefined;
    // The sets that share a server move together, or it would run twice.
    const replaced = this.#move(cause, set, groups, given);
    for (const other of replaced.length ? this.active : [])
      if (replaced.some((upstream) => upstream.isHeldBy(other))) this.#move(cause, other, other.groups, undefined);
  }

  /** Unmounts everything, and stops every server. */
  close(): Promise<void> {
    this.#closed = true;
    for (const set of this.active) this.reconcile("the daemon is stopping", set);
    return this.pool.close();
  }

  /** Returns the upstreams in whose place the chooser has put others. */
  #move(cause: string, set: MountSet, groups: Groups | undefined, given: string | undefined): Upstream[] {
    const old = set.mounts;
    const planned = (groups ? this.plan(set, groups) : []).flatMap(({ entry, off }) =>
      off ? [] : [specOf(set, entry, groups?.workspace.trusted ?? false, this.runtime.settings)],
    );
    const specs = planned.map((spec) => this.chooser.choose(set, spec));
    const mounts = new Map(specs.map((spec) => [mountIdOf(spec.entry), this.#mount(set, spec)]));
    set.replace(groups, mounts);
    const { log } = this.runtime;
    if (log.isLevelEnabled("debug")) {
      const [added, removed] = [changedIds(mounts, old), changedIds(old, mounts)];
      const entries = Object.values(groups ?? {}).flatMap((group) => group.entries);
      const skipped = entries.flatMap((entry) => ("skip" in entry ? `${mountIdOf(entry)}: ${entry.skip.reason}` : []));
      log.debug({ sessionId: set.sessionId, cause, added, removed, skipped }, "reconciled");
    }
    const why = groups
      ? "its entry or its variables changed, or it was switched off"
      : `this session was ${set.session?.state}`;
    const kept = new Set([...mounts.values()].map(({ upstream }) => upstream));
    for (const { upstream } of old.values()) if (!kept.has(upstream)) upstream.release(set, given ?? why);
    for (const spec of specs) mounts.get(mountIdOf(spec.entry))?.upstream.update(spec);
    return planned.flatMap((spec, index) => (spec !== specs[index] && this.pool.find(spec)) || []);
  }

  #mount(set: MountSet, spec: UpstreamSpec): Mount {
    const { entry } = spec;
    const id = mountIdOf(entry);
    const old = set.mounts.get(id);
    // A server that may hold state is not restarted only to be told of more client capabilities.
    const keeps = old?.upstream.inUse && old.entry.key === entry.key && old.upstream.spec.serverKey === spec.serverKey;
    const upstream = keeps ? old.upstream : this.pool.hold(spec, set, old?.upstream);
    return { id, entry, upstream, suffix: old?.suffix ?? suffixOf(entry.group, set.sessionId) };
  }
}

function without(groups: Groups, revoked: ReconcileOptions["revoked"]): Groups {
  const rest = (group: GroupConfig) => ({ ...group, entries: group.entries.filter((entry) => !revoked?.(entry)) });
  return { ...groups, global: rest(groups.global), workspace: rest(groups.workspace) };
}

const changedIds = (from: MountSet["mounts"], to: MountSet["mounts"]) =>
  [...from.keys()].filter((id) => from.get(id)?.upstream !== to.get(id)?.upstream);
