import { join } from "node:path";
import { GROUPS } from "../../config/entry.js";
import { load, store } from "../../state/store.js";
import { Fault } from "../../util/fault.js";
import { shellWord } from "../../util/fix.js";
import { checker, listOf, open, text, type Valid } from "../../util/schema.js";
import type { Hub } from "../hub.js";
import type { Session } from "../session.js";
import { suffixOf } from "../view/names.js";
import type { Route } from "../view/table.js";

/** What is switched off: a server by its name, or one tool of it by the server's own name for it. */
export const OFF = listOf(open({ server: text, tool: text }, "server"));
export type Off = Valid<typeof OFF>;

const checkFile = checker(open({ off: OFF }, "off"));

export const isOff = (off: Off, server: string, tool?: string): boolean =>
  off.some((each) => each.server === server && each.tool === tool);

/** A switch that was set while its server had no catalog may hold the tool's exposed name. */
export const turnsOff = (off: Off, server: string, { item, exposed }: Route): boolean =>
  off.length > 0 && (isOff(off, server, item.name) || isOff(off, server, exposed));

/** The switches that hold for every session. */
export class Switches {
  off: Off;
  private readonly file: string;

  constructor(state: string) {
    this.file = join(state, "switches.json");
    this.off = load(this.file, checkFile)?.off ?? [];
  }

  set(off: Off): void {
    store(this.file, { off });
    this.off = off;
  }
}

/** The command that switches something on again. */
export function enableCommand(session: Session, server: string, tool?: string): string {
  const own = isOff(session.off, server, tool) ? ["--session", session.id] : [];
  return `patchbay enable ${[server, ...(tool === undefined ? [] : [tool]), ...own].map(shellWord).join(" ")}`;
}

/** The names under which a switch is kept, from a server's name or mount name and a tool's own or exposed name. */
function resolve(sessions: Session[], server: string, tool: string | undefined): Off[number] & { exposed?: string } {
  const found = sessions.flatMap((session) =>
    GROUPS.flatMap((group) => session.groups?.[group].entries ?? [])
      .filter(
        ({ name, group }) =>
          name === server || (server.startsWith(name) && name + suffixOf(group, session.id) === server),
      )
      .map((entry) => ({ session, entry })),
  );
  const name = found[0]?.entry.name;
  if (name === undefined)
    throw new Fault("unknown_server", `no session has a server ${JSON.stringify(server)}; see patchbay status`);
  if (tool === undefined) return { server: name };
  const routes = found.flatMap(({ session, entry }) =>
    [...session.view.table("tools").routes.values()].filter(({ mountId }) => mountId === `${entry.group}:${name}`),
  );
  const route = routes.find(({ item }) => item.name === tool) ?? routes.find(({ exposed }) => exposed === tool);
  // A server with no catalog yet is taken at the user's word.
  if (route || !routes.length) return { server: name, tool: route?.item.name ?? tool, exposed: route?.exposed };
  throw new Fault("unknown_tool", `${name} has no tool ${JSON.stringify(tool)}; see patchbay tools`);
}

/** Sets a switch for one session, or with the daemon's for all. It takes effect at once, whoever is running. */
export function toggle(hub: Hub, session: Session, named: { server: string; tool?: string }, enabled: boolean): void {
  const sessions = session.isAgent ? [session] : hub.awake();
  const old = session.isAgent ? session.off : hub.switches.off;
  // A switch outlives its entry, and can still be taken away.
  const {
    server,
    tool,
    exposed = tool,
  }: ReturnType<typeof resolve> = enabled && isOff(old, named.server, named.tool)
    ? named
    : resolve(sessions, named.server, named.tool);
  if (enabled && session.isAgent && isOff(hub.switches.off, server, tool)) {
    throw new Fault(
      "invalid_request",
      `it is switched off for everyone, which a session cannot undo; run: ${enableCommand(hub.daemon, server, tool)}`,
    );
  }
  const off = [
    ...old.filter((each) => !isOff([each], server, tool) && !isOff([each], server, exposed)),
    ...(enabled ? [] : [{ server, tool }]),
  ];
  if (session.isAgent) hub.sessions.update(session, { off });
  else hub.switches.set(off);
  for (const each of sessions) {
    for (const call of enabled ? [] : each.calls.all()) {
      const { mount, name } = call.target;
      const concerned =
        mount.entry.name === server && (tool === undefined || (call.method === "tools/call" && name === tool));
      if (concerned) call.settle(new Fault("cancelled", `${tool ?? "the server"} was switched off`));
    }
    if (each.groups) hub.reconciler.apply(each, each.groups);
  }
}
