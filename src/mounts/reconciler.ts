import type { GroupConfig } from "../config/config.js";
import type { Resolved } from "../config/entry.js";
import { Fault } from "../util/fault.js";
import type { Hub } from "./hub.js";
import { suffixOf } from "./view/names.js";
import { plan, wantedFor } from "./plan.js";
import { lineageOf } from "./pool.js";
import type { Groups, Mount, Session } from "./session.js";

/** The one way in which mounts change: compute what a session should hold, and move it there. */
export class Reconciler {
  constructor(private readonly hub: Hub) {}

  wake(session: Session): void {
    const { config, sessions, events } = this.hub;
    if (session.ended) throw new Fault("unknown_session", "the session has ended");
    sessions.locate(session);
    config.watch(session);
    this.apply(session, this.hub.groups(session));
    // The first look only sets the mark that later changes are measured from.
    const missed = session.view.notices();
    for (const notice of missed) session.changed(notice);
    if (session.rested) events.emit("session", { sessionId: session.id, state: "resumed" });
  }

  /** Gives up a session's processes and watchers. */
  rest(session: Session): void {
    if (!session.groups) return;
    session.groups = undefined;
    session.rested = true;
    this.replace(session, new Map());
    session.view.release();
    this.hub.config.unwatch(session);
  }

  /** After a change to files or trust: in one workspace, or with `undefined` everywhere. A marked session waits. */
  follow(workspace: string | undefined): void {
    for (const session of this.hub.awake()) {
      if (workspace !== undefined && session.workspace !== workspace) continue;
      if (session.mark) session.changed();
      else this.reconcile(session);
    }
  }

  /** Takes entries away at once: marked sessions lose them too, and the calls on them are cancelled. */
  withdraw(goneFor: (session: Session) => (entry: Resolved) => boolean, reason: string): void {
    for (const session of this.hub.awake()) {
      const isGone = goneFor(session);
      for (const call of session.calls.all())
        if (isGone(call.target.mount.entry)) call.settle(new Fault("cancelled", reason));
      const { global, workspace, manual } = session.groups!;
      const rest = (group: GroupConfig) => ({ ...group, entries: group.entries.filter((entry) => !isGone(entry)) });
      if (session.mark) this.apply(session, { global: rest(global), workspace: rest(workspace), manual });
      else this.reconcile(session);
    }
  }

  reconcile(session: Session): void {
    if (session.groups) this.apply(session, this.hub.groups(session));
    else session.touch();
  }

  apply(session: Session, groups: Groups): void {
    const mounts = new Map<string, Mount>();
    for (const { id, entry, off } of plan(session, groups)) {
      if (off) continue;
      const old = session.mounts.get(id);
      const wanted = wantedFor(session, entry);
      // A server that may hold state is not restarted only to be offered more.
      const kept = old?.upstream.used && old.entry.key === entry.key && old.upstream.lineage === lineageOf(wanted);
      const upstream = kept ? old.upstream : this.hub.pool.hold(wanted, session);
      if (!upstream.slot) upstream.inherited = old?.upstream.catalog;
      mounts.set(id, { id, entry, upstream, suffix: old?.suffix ?? suffixOf(entry.group, session.id) });
    }
    session.groups = groups;
    this.replace(session, mounts);
    for (const { entry, upstream } of mounts.values()) upstream.prepare(entry);
  }

  private replace(session: Session, mounts: Map<string, Mount>): void {
    const kept = new Set([...mounts.values()].map(({ upstream }) => upstream));
    const old = session.mounts;
    session.mounts = mounts;
    for (const { upstream } of old.values()) if (!kept.has(upstream)) this.hub.pool.release(upstream, session);
    session.changed();
  }
}
