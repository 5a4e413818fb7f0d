import type { Config } from "../../config/config.js";
import { reaches } from "../../config/trust/trust.js";
import { holdsManyProjects } from "../../config/workspace.js";
import type { Clock } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import { isFolder } from "../../util/paths.js";
import { inTurns, type Steps } from "../../util/turns.js";
import type { PinChange } from "../policy/pins.js";
import { covers, isOff, type Off, type Switched } from "../policy/switches.js";
import type { Visibility } from "../policy/visibility.js";
import type { MountedCall, MountSet } from "../sessions/mount-set.js";
import type { Session } from "../sessions/session.js";
import type { SessionStore } from "../sessions/store.js";
import { type Mount, mountIdOf } from "../upstreams/mount.js";
import type { Reconciler } from "./reconciler.js";

type Switch = Off[number];

/** Whom a switch is for. `folder` is a real path. */
export type SwitchScope =
  | { is: "everyone" }
  | { is: "workspace"; folder: string }
  | { is: "session"; session: Session };

interface ScopeSwitches {
  /** The active sets that they hold for. */
  sets: MountSet[];
  off: Off;
  /** A viewer who has only the switches of wider scopes. */
  wider?: Switched;
  save: (off: Off) => void;
}

/** Changes to what may run: trust, switches and pins. They take effect at once, whoever is running. */
export class Permissions {
  constructor(
    private readonly config: Config,
    private readonly visibility: Visibility,
    private readonly reconciler: Reconciler,
    private readonly sessions: SessionStore,
    private readonly clock: Clock,
  ) {}

  /**
   * Approves a workspace's entries as they are written now, or only `server`. `digest` names the entries that the user
   * was shown.
   */
  async trust(
    workspace: string,
    { always = false, server, digest }: { always?: boolean; server?: string; digest?: string },
  ): Promise<void> {
    const { config, reconciler } = this;
    const { source, entries, digest: current } = config.approvable(workspace);
    const chosen = source.error ? [] : entries.filter(({ name }) => name === (server ?? name));
    const refuse = (reason: string) => new Fault("invalid_config", reason);
    if (source.error && !always) throw refuse(`${source.error}; fix the file, then approve it`);
    if (server !== undefined && !chosen.length) throw refuse(`${source.file} has no server ${JSON.stringify(server)}`);
    if ((digest ?? current) !== current)
      throw refuse(`${source.file} changed since it was shown, so nothing was approved; look at it again`);
    const versions = chosen.map(({ name, fingerprint, guards, shown }) => ({ name, fingerprint, guards, shown }));
    config.trust.approve(workspace, versions, always);
    config.invalidate([workspace]);
    this.#retryRoots();
    const setsIn = (folders: Set<unknown>) => reconciler.active.filter((set) => folders.has(set.config.workspace));
    const own = new Set([workspace]);
    reconciler.reconcileAll("trust was granted", setsIn(own));
    const others = await inTurns(this.#othersReachedBy(workspace), this.clock);
    config.invalidate(others);
    reconciler.reconcileAll("trust was granted", setsIn(others));
    await reconciler.whenCurrent;
    await Promise.all(setsIn(own).flatMap((set) => set.view.whenLoaded() ?? []));
  }

  /** An admin has opened a session in this folder, so clients with the agent token may work there too. */
  nameFolder(folder: string): void {
    if (this.config.namedFolders.add(folder)) this.#retryRoots();
  }

  /** Holds for every request from the moment of this call. Resolves once no session has the servers mounted. */
  async revokeTrust(folder: string): Promise<void> {
    const { config, reconciler } = this;
    config.namedFolders.remove(folder);
    config.trust.revoke(folder);
    config.invalidate();
    reconciler.reconcileAll("trust in its workspace was taken back", reconciler.active, ({ config: { workspace } }) => {
      const isTrusted = workspace === undefined ? undefined : config.trust.judge(workspace);
      return { revoked: (entry) => entry.approvable !== undefined && !isTrusted?.(entry.approvable) };
    });
    await reconciler.whenCurrent;
  }

  approvePins(set: MountSet, mount: Mount, changes: PinChange[]): void {
    this.visibility.pins.approve(set.config.workspace, mount, changes);
    for (const each of this.reconciler.active) each.changed();
  }

  /** Switches a server or a tool on or off, for every request from now on. Resolves once every session's mounts show it. */
  async toggle(scope: SwitchScope, named: Switch, enabled: boolean): Promise<void> {
    const { switches } = this.visibility;
    const { sets, off: old, wider, save } = this.#switchesOf(scope);
    // A switch outlives its entry, and can still be removed.
    const found: Switch & { exposed?: string } =
      enabled && isOff(old, named.server, named.tool) ? named : resolveSwitch(sets, named);
    const { server, tool, exposed = tool } = found;
    const others = old.filter((each) => each.server !== server || (each.tool !== tool && each.tool !== exposed));
    const names = [tool, exposed].filter((name) => name !== undefined);
    const fix = enabled && wider && switches.fixFor(wider, server, ...names);
    if (fix) {
      const whom = isOff(switches.off, server, tool) ? "everyone" : "a whole project";
      const who = scope.is === "session" ? "a session" : "a workspace";
      throw new Fault("invalid_request", `it is switched off for ${whom}, which ${who} cannot undo`, { fix });
    }
    save(enabled ? others : [...others, { server, tool }]);
    const isConcerned = ({ target, method }: MountedCall) =>
      target.mount.entry.name === server && (tool === undefined || (method === "tools/call" && target.name === tool));
    if (!enabled) for (const set of sets) set.cancelCalls(`${tool ?? "the server"} was switched off`, isConcerned);
    this.reconciler.reconcileAll("a switch changed", sets);
    await this.reconciler.whenCurrent;
  }

  /** The other workspaces of active sessions whose trust may depend on that of `folder`. */
  *#othersReachedBy(folder: string): Steps<Set<string>> {
    const reached = new Set<string>();
    for (const workspace of new Set(this.reconciler.active.map(({ config }) => config.workspace))) {
      if (workspace !== undefined && workspace !== folder && reaches(folder, workspace)) reached.add(workspace);
      yield;
    }
    return reached;
  }

  #switchesOf(scope: SwitchScope): ScopeSwitches {
    const { switches } = this.visibility;
    if (scope.is === "everyone")
      return { sets: this.reconciler.current, off: switches.off, save: (off) => switches.set(off) };
    const viewerIn = (workspace: string | undefined) => ({ sessionId: undefined, config: { workspace, off: [] } });
    if (scope.is === "session") {
      const { session } = scope;
      const { workspace, off: own } = session.config;
      return { sets: [session.mountSet], off: own, wider: viewerIn(workspace), save: (off) => session.update({ off }) };
    }
    const { folder } = scope;
    const alone = (isFolder(folder) && holdsManyProjects(folder)) || undefined;
    return {
      sets: this.reconciler.current.filter(({ config }) => covers({ folder, alone }, config.workspace)),
      off: switches.ownOf(folder),
      wider: { ...viewerIn(folder), except: folder },
      save: (off) => switches.setFor({ folder, alone, off }),
    };
  }

  #retryRoots(): void {
    for (const session of this.sessions.all()) session.roots.retry();
  }
}

/** The names under which a switch is kept, from a server's name or mount name and a tool's own or exposed name. */
function resolveSwitch(sets: MountSet[], named: Switch): Switch & { exposed?: string } {
  const found = sets.flatMap((set) => set.entriesNamed(named.server).map((entry) => ({ set, entry })));
  const server = found[0]?.entry.name;
  const { tool } = named;
  if (server === undefined)
    throw new Fault("unknown_server", `no session has a server ${JSON.stringify(named.server)}`, {
      fix: { args: ["status"] },
    });
  if (tool === undefined) return { server };
  // Sessions with equal mounts have the same array.
  const routes = [...new Set(found.map(({ set, entry }) => set.view.toolsOf(mountIdOf(entry))))].flat();
  const route = routes.find(({ item }) => item.name === tool) ?? routes.find(({ exposed }) => exposed === tool);
  // The tool's name cannot be checked while its server has no catalog.
  if (route || !routes.length) return { server, tool: route?.item.name ?? tool, exposed: route?.exposed };
  throw new Fault("unknown_tool", `${server} has no tool ${JSON.stringify(tool)}`, { fix: { args: ["tools"] } });
}
