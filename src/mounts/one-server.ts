import { offeredAsItself, SERVER_CAPABILITIES } from "../protocol/capabilities.js";
import { Json } from "../protocol/json/json.js";
import { GATEWAY } from "../protocol/versions.js";
import { startTimeout } from "../transports/transport.js";
import { withTimeout } from "../util/async.js";
import { Fault } from "../util/fault.js";
import { restrictionOn } from "./calls/unknown-methods.js";
import type { ToolFilter } from "./policy/tool-filter.js";
import type { MountSet } from "./sessions/mount-set.js";
import { servedMount } from "./view/one-server.js";
import { problemsOf, showProblem } from "./view/problems.js";
import type { View } from "./view/view.js";

/** What a client is told of its server at the handshake. */
export interface Introduction {
  capabilities: Json;
  instructions: string | undefined;
  serverInfo: Json;
}

/**
 * Resolves once the server that `filter` names has a catalog, has failed, or is not mounted. A handshake cannot be
 * corrected later, so it waits for as long as the server may take to start. `view` is what the client may see of `set`.
 */
export async function whenIntroduced(set: MountSet, filter: ToolFilter, view = set.view): Promise<void> {
  const { clock, settings } = view.runtime;
  const since = clock.now();
  await view.whenLoaded({ kind: "tools", filter });
  for (let mount = view.mountFor(filter); mount?.upstream.status === "starting"; mount = view.mountFor(filter)) {
    const left = since + startTimeout(mount.entry, settings) + settings.listTimeout - clock.now();
    if (mount.upstream.catalog || left <= 0) return;
    await withTimeout(set.whenChanged(), left, clock);
  }
}

/** The `serverInfo` that a client gets. A server that gave none that clients accept goes by its entry's name. */
export function serverInfoFor(view: View, filter: ToolFilter): Json {
  if (filter.server === undefined) return GATEWAY;
  const mount = view.mountFor(filter);
  const own = mount && view.mayKnowOf(mount.entry) ? mount.upstream.catalog?.serverInfo : undefined;
  return own ?? GATEWAY.with({ name: Json.of(filter.server) });
}

/**
 * Throws if the server cannot be served. `mayComeLater`: the client's first root may still give a workspace that has the
 * server, so it is promised whatever a server may have.
 */
export function introduce(view: View, filter: ToolFilter, mayComeLater: boolean): Introduction {
  const mount = servedMount(view, filter);
  const serverInfo = serverInfoFor(view, filter);
  if (mount instanceof Fault) {
    if (mayComeLater) return { capabilities: SERVER_CAPABILITIES, instructions: undefined, serverInfo };
    throw mount;
  }
  const { capabilities } = mount.upstream.catalog!;
  // There is no status tool to say why a pinned server lacks tools.
  const waiting = [...problemsOf(view)].filter(({ code, server }) => code === "unapproved" && server === filter.server);
  const texts = [...waiting.map(showProblem), ...view.instructions(filter).map(({ text }) => text)];
  return {
    capabilities: offeredAsItself(capabilities, restrictionOn(view.source, mount, filter) === undefined),
    instructions: texts.join("\n\n") || undefined,
    serverInfo,
  };
}
