import type { Environment } from "../config/resolve/environment.js";
import { parseConfig, showNote } from "../config/file/parse.js";
import { showLimit } from "../config/settings.js";
import { Fault } from "../util/fault.js";
import { withTimeout } from "../util/async.js";
import type { Leave } from "./guard.js";
import type { Hub } from "./hub.js";
import type { Stored } from "./records.js";
import type { Mount, Session } from "./session.js";

/** Opens a named session, or gives one a new `env`. */
export function mount(hub: Hub, id: string, workspace: string | undefined, env: Environment | undefined): Session {
  const session = hub.sessions.named(id, workspace, env ? { env } : {});
  hub.look(session);
  session.touch();
  if (!session.mark) hub.reconciler.reconcile(session);
  return session;
}

/** Starts every server of a session, and throws unless all run. */
export async function startAll(session: Session): Promise<void> {
  const results = await Promise.allSettled([...session.mounts.values()].map(({ upstream }) => upstream.connect()));
  const problems = results.flatMap((result) =>
    result.status === "rejected" ? [Fault.from(result.reason).message] : [],
  );
  for (const { error, entries } of Object.values(session.groups ?? {})) {
    if (error) problems.push(error);
    for (const entry of entries) {
      if ("skip" in entry && !["self", "no_workspace"].includes(entry.skip.code))
        problems.push(`${entry.name}: ${entry.skip.message}`);
    }
  }
  if (problems.length)
    throw new Fault("mount_failed", `not every server runs: ${problems.join("; ")}`, {
      data: { sessionId: session.id },
    });
}

/** Without an id, refreshes every session. */
export function refresh(hub: Hub, id: string | undefined, leave: Leave): Promise<void> {
  const targets = () => (id === undefined ? hub.awake() : [hub.sessions.get(id)]);
  return hub.guard.write(
    () => hub.guard.concerned(targets()),
    leave,
    () => {
      const unloaded = (id === undefined ? hub.sessions.all() : targets()).filter((session) => session.unloaded);
      for (const session of unloaded) hub.sessions.update(session, { unloaded: false });
      for (const workspace of new Set([undefined, ...targets().map((session) => session.workspace)]))
        hub.config.reread(workspace);
      hub.config.invalidate();
      for (const session of targets()) hub.reconciler.reconcile(session);
      const upstreams = targets().flatMap((session) => [...session.mounts.values()].map(({ upstream }) => upstream));
      for (const upstream of new Set(upstreams)) upstream.refresh();
    },
  );
}

export function add(hub: Hub, id: string, name: string, content: string, leave: Leave): Promise<void> {
  const { settings } = hub;
  if (Buffer.byteLength(content) > settings.maxUpload)
    throw new Fault("too_large", `${name} is larger than ${showLimit(settings, "maxUpload")}`);
  const { servers, error } = parseConfig(content.replace(/^\uFEFF/, ""));
  if (error) throw new Fault("invalid_config", showNote(name, error));
  if (!servers.some(({ fields }) => fields)) {
    const [first] = servers;
    throw new Fault(
      "invalid_config",
      first?.problem
        ? `${showNote(name, first.problem)} (in ${first.name}), and it has no usable server`
        : `${name} has no servers`,
    );
  }
  return change(hub, id, leave, (session) => {
    const uploads = [...new Map([...session.uploads, ...servers].map((server) => [server.name, server])).values()];
    if (JSON.stringify(uploads.map(({ written }) => written)).length <= settings.maxConfig) return { uploads };
    throw new Fault(
      "too_large",
      `the session's uploads together would be larger than ${showLimit(settings, "maxConfig")}`,
    );
  });
}

export function unload(hub: Hub, id: string, group: string, leave: Leave): Promise<void> {
  if (group === "global")
    throw new Fault("invalid_request", `the global group cannot be unloaded; edit ${hub.settings.config}`);
  return change(hub, id, leave, () => (group === "manual" ? { uploads: [] } : { unloaded: true }));
}

function change(hub: Hub, id: string, leave: Leave, changeOf: (session: Session) => Stored): Promise<void> {
  const concerned = () => {
    changeOf(hub.sessions.get(id));
    return hub.guard.concerned([hub.sessions.get(id)]);
  };
  return hub.guard.write(concerned, leave, () => {
    const session = hub.sessions.get(id);
    hub.sessions.update(session, changeOf(session));
    hub.reconciler.reconcile(session);
    session.touch();
  });
}

export function endSession(hub: Hub, id: string, leave: Leave): Promise<void> {
  return hub.guard.write(
    () => [hub.sessions.get(id)],
    leave,
    () => hub.sessions.end(hub.sessions.get(id)),
  );
}

/** A session's mount by its mount name, or else by its server's name. */
export function findMount(session: Session, server: string): Mount {
  const mounts = [...session.mounts.values()];
  const found =
    mounts.find(({ entry, suffix }) => suffix && entry.name + suffix === server) ??
    mounts.find(({ entry }) => entry.name === server);
  if (found) return found;
  const names = mounts.map(({ entry }) => entry.name).join(", ") || "none";
  const hint = session.isAgent ? "" : "; a workspace's server needs its session's id";
  throw new Fault("unknown_server", `no server ${JSON.stringify(server)} is mounted (mounted: ${names})${hint}`);
}

/** Starts a server, stops it until its next call, or does both. */
export async function steer(
  hub: Hub,
  session: Session,
  server: string,
  action: "connect" | "disconnect" | "restart",
  leave: Leave,
): Promise<void> {
  const upstreamOf = () => findMount(session, server).upstream;
  const concerned = () => {
    const { holders } = upstreamOf();
    return hub.awake().filter((each) => holders.has(each));
  };
  let done: Promise<unknown> | undefined;
  await hub.guard.write(concerned, leave, () => {
    const upstream = upstreamOf();
    upstream.health.forgive();
    if (action === "restart") hub.events.emit("restart", upstream.entry.name);
    if (action !== "connect") done = upstream.stop(new Fault("cancelled", `the server was stopped by a ${action}`));
    // A failure shows in the listing.
    if (action !== "disconnect") done = upstream.connect().catch(() => {});
  });
  if (done) await withTimeout(done, hub.settings.listTimeout);
}

/** Approves a workspace's entries as they are written now. `seen`: the digest of what the user was shown. */
export function grantTrust(hub: Hub, workspace: string, always: boolean, seen: string | undefined): void {
  const { source, entries, digest } = hub.config.approvable(workspace);
  if (source.error && !always) throw new Fault("invalid_config", `${source.error}; mend the file, then approve it`);
  if (seen !== undefined && seen !== digest)
    throw new Fault("invalid_config", `${source.file} changed since it was shown; look at it again`);
  hub.config.trust.approve(workspace, source.error ? [] : entries, always);
  hub.config.invalidate();
  hub.reconciler.follow(undefined);
}

/** Never refused or delayed. */
export function revokeTrust({ config, reconciler }: Hub, folder: string): void {
  config.trust.revoke(folder);
  config.invalidate();
  reconciler.withdraw(({ workspace }) => {
    const isTrusted = workspace === undefined ? undefined : config.trust.judge(workspace);
    return (entry) => entry.group === "workspace" && !isTrusted?.(entry);
  }, "trust in its workspace was taken back");
}
