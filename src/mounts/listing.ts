import type { Group } from "../config/entry.js";
import { about, closed, flag, listOf, number, oneOf, text, type Valid } from "../util/schema.js";
import { suffixOf } from "./view/names.js";
import { Narrowing } from "./policy/tool-filter.js";
import { plan, type Planned } from "./plan.js";
import type { Session } from "./session.js";
import { explainWithheld, withheld } from "./policy/visibility.js";

const skipped = closed({ name: text, code: text, reason: text }, "name", "code", "reason");
const server = closed(
  {
    name: text,
    mountName: text,
    transport: oneOf("stdio", "streamable-http", "sse", "local"),
    scope: oneOf("shared", "workspace", "session"),
    status: oneOf("idle", "starting", "ready", "failed", "disabled", "shadowed", "needs_login"),
    tools: about(listOf(text), "The server's own names for them"),
    withheld: about(listOf(skipped), "Its tools that agents do not get, and why"),
    description: text,
    pid: number,
    error: text,
    pending: about(flag, "A change to it waits for the session's running mark to end"),
  },
  "name",
  "mountName",
  "transport",
  "scope",
  "status",
  "tools",
);
const group = closed(
  { file: text, error: text, warnings: listOf(text), servers: listOf(server), skipped: listOf(skipped) },
  "servers",
  "skipped",
);

export const LISTING = closed(
  {
    sessionId: text,
    url: text,
    state: oneOf("loaded", "mounting", "inactive"),
    global: group,
    workspace: group,
    manual: group,
  },
  "state",
  "global",
  "workspace",
  "manual",
);

export type Listing = Valid<typeof LISTING>;

const sameEntry = (a: Planned | undefined, b: Planned | undefined) =>
  a?.off === b?.off &&
  a?.entry.key === b?.entry.key &&
  JSON.stringify(a?.entry.fields) === JSON.stringify(b?.entry.fields);

/** A session's three groups, as REST shows them. An idle session is not woken for it. */
export function listingOf(session: Session): Listing {
  const wanted = session.groups && !session.mark ? session.groups : session.hub.groups(session);
  const byId = (planned: Planned[]) => new Map(planned.map((each) => [each.id, each]));
  const next = byId(plan(session, wanted));
  const held = session.mark && session.groups ? byId(plan(session, session.groups)) : next;
  const tools = toolsByMount(session);

  const describe = ({ id, entry, off }: Planned) => {
    const upstream = session.mounts.get(id)?.upstream;
    const fault = upstream?.fault;
    return {
      name: entry.name,
      mountName: entry.name + suffixOf(entry.group, session.id),
      transport:
        entry.launch.transport === "stdio" && entry.launch.module
          ? "local"
          : (upstream?.catalog?.verdict.transport ?? entry.launch.transport),
      scope: entry.scope,
      status: off ?? upstream?.status ?? "idle",
      tools: [],
      ...tools.get(id),
      description: entry.fields.description,
      pid: upstream?.run?.line?.connection.transport.pid,
      error: fault && entry.mask.text(fault.message),
      pending: held !== next && !sameEntry(held.get(id), next.get(id)) ? true : undefined,
    };
  };
  const servers = [...new Map([...next, ...held]).values()];
  const groupOf = (name: Group) => {
    const { file, error, warnings, entries } = wanted[name];
    return {
      file,
      error,
      warnings: warnings?.length ? warnings : undefined,
      servers: servers.filter(({ entry }) => entry.group === name).map(describe),
      skipped: entries.flatMap((entry) =>
        "skip" in entry ? [{ name: entry.name, code: entry.skip.code, reason: entry.skip.message }] : [],
      ),
    };
  };
  return {
    sessionId: session.isAgent ? session.id : undefined,
    state: stateOf(session),
    global: groupOf("global"),
    workspace: groupOf("workspace"),
    manual: groupOf("manual"),
  };
}

/** A write's answer: the listing, once the new servers have catalogs or have failed. */
export async function settledListing(session: Session): Promise<Listing> {
  await session.view.settled();
  return listingOf(session);
}

export function stateOf({ groups, mounts }: Session): Listing["state"] {
  if (!groups) return "inactive";
  return [...mounts.values()].some(({ upstream }) => upstream.status === "starting") ? "mounting" : "loaded";
}

function toolsByMount(session: Session) {
  const found = new Map<string, { tools: string[]; withheld?: Valid<typeof skipped>[] }>();
  for (const route of session.groups ? session.view.table("tools").routes.values() : []) {
    const { name } = route.item;
    const own = found.get(route.mountId) ?? { tools: [] };
    const code = withheld(session, route, Narrowing.NONE);
    found.set(route.mountId, own);
    if (code) (own.withheld ??= []).push({ name, code, reason: explainWithheld(session, route, code) });
    else own.tools.push(name);
  }
  return found;
}
