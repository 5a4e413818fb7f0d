import { showsApps, withApps } from "../../../protocol/apps.js";
import type { SpecChooser } from "../../reconcile/reconciler.js";
import type { MountSet } from "../../sessions/mount-set.js";
import type { Pool } from "../../upstreams/pool.js";
import type { UpstreamSpec } from "../../upstreams/spec.js";

/**
 * Tells a `shared` or `workspace` server of apps once a host mounts it. All its sessions then use the server that was
 * told, since two processes may write one file. A server that may hold state is not restarted to be told.
 */
export class SharedServers implements SpecChooser {
  constructor(private readonly pool: Pool) {}

  choose(set: MountSet, spec: UpstreamSpec): UpstreamSpec {
    if (spec.entry.scope === "session") return spec;
    const clientCapabilities = withApps(spec.clientCapabilities);
    const told = { ...spec, clientCapabilities, preview: spec.preview && { ...spec.preview, clientCapabilities } };
    if (this.pool.find(told)) return told;
    return showsApps(set.clientCapabilities) && !this.pool.find(spec)?.inUse ? told : spec;
  }
}
