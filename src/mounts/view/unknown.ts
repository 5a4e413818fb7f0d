import { GROUPS, type Resolved } from "../../config/entry.js";
import { withTimeout } from "../../util/async.js";
import { Fault } from "../../util/fault.js";
import { type Item, RESOURCE_KINDS } from "../catalog/catalog.js";
import type { ToolFilter } from "../policy/tool-filter.js";
import { type Mount, mountIdOf } from "../upstreams/mount.js";
import { exposedName, likelyOwners, LONGEST_NAME } from "./names.js";
import { servedMount } from "./one-server.js";
import { malformedProblems, problemsOf, reasonForAgent } from "./problems.js";
import { BUILTIN } from "./table.js";
import type { View } from "./view.js";

/** What is asked for by a name or a URI. */
export type Wanted = "tools" | "prompts" | "resources";

const schemeOf = (uri: string) => uri.slice(0, uri.indexOf(":") + 1);

function likelyMounts(view: View, wanted: Wanted, exposed: string, filter: ToolFilter): Mount[] {
  const all = [...view.source.mounts.values()];
  if (filter.server !== undefined) {
    const mount = view.mountFor(filter);
    // A name that a token's globs hide starts no server.
    const isAllowed = (own: Mount) =>
      wanted === "tools"
        ? !view.isBeyondToken(own) &&
          view.source.token?.tools?.matches(exposedName(view.namingOf(own.entry), exposed)) !== false
        : view.reaches(own, filter);
    return mount && isAllowed(mount) ? [mount] : [];
  }
  if (wanted === "tools" && (exposed.length > LONGEST_NAME || filter.tools?.matches(exposed) === false)) return [];
  if (wanted === "tools" && view.source.token?.tools?.matches(exposed) === false) return [];
  const mounts = all.filter((mount) => (wanted === "tools" ? !view.isBeyondToken(mount) : view.reaches(mount, filter)));
  if (wanted !== "resources") return likelyOwners(mounts, ({ entry }) => view.namingOf(entry), exposed);
  const withResources = mounts.filter(({ upstream }) => upstream.catalog?.capabilities.get("resources"));
  if (withResources.length === 1) return withResources;
  const listsOf = ({ upstream }: Mount) => RESOURCE_KINDS.map((kind) => upstream.lists.list(kind)?.items ?? []);
  const scheme = schemeOf(exposed);
  const isAlike = ({ name }: Item) => (scheme ? name.startsWith(scheme) : !name.includes(":"));
  const alike = withResources.filter((mount) => listsOf(mount).some((items) => items.some(isAlike)));
  const listsNothing = (mount: Mount) => listsOf(mount).every((items) => !items.length);
  return alike.length ? alike : withResources.filter((mount) => mount.upstream.readyInstance ?? listsNothing(mount));
}

/**
 * Waits for the catalogs that are on their way. If `isKnown` is still false, the servers that most likely have the name
 * or URI then list again. Resolves within twice `--list-timeout`.
 */
export async function lookAgain(
  view: View,
  { wanted, exposed, filter }: { wanted: Wanted; exposed: string; filter: ToolFilter },
  isKnown: () => unknown,
): Promise<void> {
  const { settings, clock } = view.runtime;
  await view.whenLoaded(filter.server === undefined ? undefined : { filter });
  await view.whenRoutable(wanted);
  if (isKnown()) return;
  const kinds = wanted === "resources" ? RESOURCE_KINDS : [wanted];
  const mounts = likelyMounts(view, wanted, exposed, filter).filter(({ upstream }) => upstream.status !== "starting");
  await withTimeout(
    Promise.all(mounts.map(({ upstream }) => upstream.lists.listAgain(kinds))),
    settings.listTimeout,
    clock,
  );
  view.source.catchUp();
  await view.whenRoutable(wanted);
}

/** Why the server that a name seems to belong to has no tools here, if that is so. */
export function whyUnavailable(view: View, exposed: string): Fault | undefined {
  // A name that a token hides gets no explanation, so for that token no other name of the same server may get one.
  const isExplained = (entry: Resolved) =>
    !view.source.token?.limitsTools || (view.mayKnowOf(entry) && !view.toolsOf(mountIdOf(entry)).length);
  const entries = GROUPS.flatMap((group) => view.source.groups?.[group].entries.filter(isExplained) ?? []);
  const names = new Set(likelyOwners(entries, (entry) => view.namingOf(entry), exposed).map(({ name }) => name));
  const isAbout = (server: string | undefined) => server !== undefined && names.has(server);
  const problem = [...problemsOf(view)].findLast(({ server, code }) => isAbout(server) && code !== "unapproved");
  const uppermost = entries.findLast(({ name }) => isAbout(name));
  const isDisabled = uppermost && !("skip" in uppermost) && uppermost.fields.disabled;
  if (!problem)
    return isDisabled
      ? new Fault("unknown_tool", `the ${uppermost.group} entry ${uppermost.name} says "disabled": true`)
      : undefined;
  const state = problem.code === "starting" ? "is still starting" : "is not available";
  return new Fault(
    "unknown_tool",
    `the ${problem.group} server ${problem.server} ${state}: ${reasonForAgent(problem)}`,
    {
      fix: problem.fix,
    },
  );
}

const quoted = (name: string) => JSON.stringify(name.slice(0, 200));

/** The flaw itself is the server's text, which a pin may not have approved, so an agent is not told it. */
function whyLeftOut(view: View, name: string): Fault | undefined {
  if (view.source.token?.allows(name, false) === false) return undefined;
  const problems = [...view.source.mounts.values()].flatMap((mount) => malformedProblems(view, mount));
  if (!problems.some(({ exposed }) => exposed === name)) return undefined;
  const fix = { args: ["doctor", name], session: view.source.sessionId };
  return new Fault("unknown_tool", "it is left out, since its server's definition of it is malformed", { fix });
}

/** `view` is given for a name that is not listed. A hidden name gets no explanation. */
export function unknownTool(name: string, view?: View): Fault {
  const why = view && (whyUnavailable(view, name) ?? whyLeftOut(view, name));
  const advice = why?.reason ?? `list the tools again, or call ${BUILTIN.status} to see what is not mounted`;
  return new Fault("unknown_tool", `unknown tool ${quoted(name)}; ${advice}`, why?.details);
}

/** What a client is told of a URI that is unknown, or hidden from it. No URI moves for a client of one server. */
export function unknownResource(uri: string, view: View, filter: ToolFilter): Fault {
  const advice = view.resources.adviceFor(uri, (mount) => filter.server === undefined && view.reaches(mount, filter));
  const reason = `no mounted server lists, links to or has a template for ${JSON.stringify(uri.slice(0, 500))}`;
  return new Fault("unknown_resource", reason + advice, { data: { uri } });
}

/** What a client of one server is told of a name or a URI that is unknown, or hidden from it. */
export function unknownToOne(view: View, filter: ToolFilter, wanted: Wanted, name: string): Fault {
  const mount = servedMount(view, filter);
  if (mount instanceof Fault) return mount;
  if (wanted === "resources") return unknownResource(name, view, filter);
  if (wanted === "prompts") return unknownPrompt(name);
  return new Fault("unknown_tool", `unknown tool ${quoted(name)}; list the tools again`);
}

export function unknownPrompt(name: string, view?: View): Fault {
  const why = view && whyUnavailable(view, name);
  return new Fault("unknown_prompt", `unknown prompt ${quoted(name)}${why ? `; ${why.reason}` : ""}`, why?.details);
}
