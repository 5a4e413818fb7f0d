import type { Config } from "../../config/config.js";
import type { Group } from "../../config/entry.js";
import { type Declared, parseConfig, showNote } from "../../config/file/parse.js";
import type { Runtime } from "../../config/runtime.js";
import { type Settings, showLimit } from "../../config/settings.js";
import { withTimeout } from "../../util/async.js";
import { Fault } from "../../util/fault.js";
import type { MountConfig } from "../sessions/files.js";
import { type CutCall, cutCallOf, type MountSet } from "../sessions/mount-set.js";
import type { SessionStore } from "../sessions/store.js";
import type { Mount } from "../upstreams/mount.js";
import { guarded, type GuardOptions } from "./guard.js";
import type { Reconciler } from "./reconciler.js";

export type ServerAction = "connect" | "disconnect" | "restart";

/** The writes that the running guard covers. */
export class GuardedWrites {
  constructor(
    private readonly sessions: SessionStore,
    private readonly reconciler: Reconciler,
    private readonly config: Config,
    private readonly runtime: Runtime,
  ) {}

  /** Rereads the files, restores unloaded workspaces and fetches catalogs anew: in one session, or in all. */
  async refresh(id: string | undefined, options: GuardOptions): Promise<void> {
    const { sessions, reconciler, config, runtime } = this;
    const targets = () => (id === undefined ? reconciler.active : [sessions.get(id).mountSet]);
    const fetches = await this.#guarded(targets, options, () => {
      for (const session of id === undefined ? sessions.all() : [sessions.get(id)]) {
        if (session.config.unloaded) session.update({ unloaded: false });
      }
      for (const workspace of new Set([undefined, ...targets().map((set) => set.config.workspace)]))
        config.reread(workspace);
      config.invalidate();
      for (const set of targets()) reconciler.reconcile("refresh", set, { force: true });
      if (id !== undefined) sessions.get(id).activate();
      const upstreams = new Set(
        targets().flatMap(({ mounts }) => [...mounts.values()].map(({ upstream }) => upstream)),
      );
      return [...upstreams].map((upstream) => upstream.refresh());
    });
    await withTimeout(Promise.all(fetches), runtime.settings.listTimeout, runtime.clock);
  }

  /** Mounts an uploaded `.mcp.json`. A server of the same name as an earlier upload replaces it. */
  add(id: string, fileName: string, content: string, options: GuardOptions): Promise<void> {
    const { settings } = this.runtime;
    const servers = readUploadedFile(fileName, content, settings);
    return this.#update(id, "add", options, ({ uploads: earlier }) => {
      const uploads = [...new Map([...earlier, ...servers].map((server) => [server.name, server])).values()];
      if (JSON.stringify(uploads.map(({ written }) => written)).length <= settings.maxConfig) return { uploads };
      throw new Fault(
        "too_large",
        `the session's uploads together would be larger than ${showLimit(settings, "maxConfig")}`,
      );
    });
  }

  unload(id: string, group: Group, options: GuardOptions): Promise<void> {
    if (group === "global")
      throw new Fault("invalid_request", `the global group cannot be unloaded; edit ${this.runtime.settings.config}`);
    return this.#update(id, "unload", options, () => (group === "manual" ? { uploads: [] } : { unloaded: true }));
  }

  /** Resolves to the calls that it has cut. Even without `force`, those may be tasks or calls that wait for a user. */
  endSession(id: string, options: GuardOptions): Promise<CutCall[]> {
    const { sessions } = this;
    const { clock } = this.runtime;
    const end = () => {
      const session = sessions.get(id);
      const calls = session.mountSet.calls.toSorted((a, b) => a.since - b.since);
      sessions.delete(session);
      return calls.map((call) => cutCallOf(call, id, clock.now() - call.since));
    };
    return guarded(clock, () => [sessions.get(id).mountSet], options, end);
  }

  /**
   * Starts a server, stops it until its next call, or does both. A failure to start shows in the listing. The session
   * that asks knows what it loses, unless `announce` says that someone else asks in its name.
   */
  async controlServer(
    set: MountSet,
    server: string,
    action: ServerAction,
    options: GuardOptions & { announce?: boolean | undefined },
  ): Promise<void> {
    const { clock, settings } = this.runtime;
    // Without a session, a global server is also stopped in the sessions that have their own.
    const sessionsOwn = ({ mounts }: MountSet, { id, upstream }: Mount) => {
      const own = set.session || action === "connect" ? undefined : mounts.get(id)?.upstream;
      return own === upstream ? undefined : own;
    };
    const users = () => {
      const sets = this.reconciler.current;
      const mount = set.requireMount(server);
      return sets.filter((each) => mount.upstream.isHeldBy(each) || sessionsOwn(each, mount));
    };
    const steps = await guarded(clock, users, options, (): Promise<unknown>[] => {
      const mount = set.requireMount(server);
      const { upstream } = mount;
      const stopped = new Fault("cancelled", `the server was stopped by a ${action}`);
      if (action !== "connect" && !options.announce) set.session?.called.told(mount);
      const others = this.reconciler.active.flatMap((each) => sessionsOwn(each, mount) ?? []);
      for (const each of [upstream, ...others]) each.forgetFailures();
      // Their processes may hold a port or a file that the new one needs.
      const othersGone = Promise.all(others.map((each) => each.stop(stopped)));
      if (action === "connect") return [upstream.connect()];
      if (action === "restart" && !others.length) return [upstream.restart(stopped)];
      const allGone = Promise.all([othersGone, upstream.stop(stopped)]);
      return [action === "restart" ? allGone.then(() => upstream.restart(stopped)) : allGone];
    });
    await withTimeout(Promise.allSettled(steps), settings.listTimeout, clock);
  }

  #update(
    id: string,
    cause: string,
    options: GuardOptions,
    changeOf: (config: MountConfig) => Partial<MountConfig>,
  ): Promise<void> {
    const affected = () => {
      const session = this.sessions.get(id);
      // Bad input is reported before the guard.
      changeOf(session.config);
      return [session.mountSet];
    };
    return this.#guarded(affected, options, () => {
      const session = this.sessions.get(id);
      session.update(changeOf(session.config));
      this.reconciler.reconcile(cause, session.mountSet, { force: true });
      session.activate();
    });
  }

  /** With `--guard any`, every running agent blocks the write, and not only the affected ones. */
  #guarded<T>(affected: () => MountSet[], options: GuardOptions, change: () => T): Promise<T> {
    const { settings, clock } = this.runtime;
    const concerned = () => {
      const sets = affected();
      return settings.guard === "any" ? this.reconciler.active : sets;
    };
    return guarded(clock, concerned, options, change);
  }
}

function readUploadedFile(name: string, content: string, settings: Settings): Declared[] {
  if (Buffer.byteLength(content) > settings.maxUpload)
    throw new Fault("too_large", `${name} is larger than ${showLimit(settings, "maxUpload")}`);
  const { servers, error } = parseConfig(content.replace(/^\uFEFF/, ""));
  const [first] = servers;
  if (error) throw new Fault("invalid_config", showNote(name, error));
  if (servers.some(({ fields }) => fields)) return servers;
  if (!first?.problem) throw new Fault("invalid_config", `${name} has no servers`);
  throw new Fault("invalid_config", `${showNote(name, first.problem)} (in ${first.name}), and it has no usable server`);
}
