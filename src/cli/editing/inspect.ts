import { resolve } from "node:path";
import { dotenvLayer, valueIn } from "../../config/config.js";
import type { Resolved } from "../../config/entry.js";
import { resolveEntry, type Surroundings } from "../../config/resolve/resolve.js";
import type { Declared } from "../../config/file/parse.js";
import { Source } from "../../config/watch/source.js";
import { fingerprintOf } from "../../config/trust/trust.js";
import type { Common } from "../daemon/client.js";
import { localSettings } from "./files.js";

/** Resolves the entries of a file as an agent started from this shell would get them. Nothing is started. */
export function resolverFor(flags: Common, file: string, global: string): (declared: Declared) => Resolved {
  const around = surroundingsOf(flags, file, global);
  return (declared) => resolveEntry(declared, around);
}

/** Whether setting a variable in a workspace's `.env` changes what the approval of this entry covers. */
export function feedsApproval(flags: Common, file: string, global: string, declared: Declared, name: string): boolean {
  const around = surroundingsOf(flags, file, global);
  around.source.variables = () => new Map([[name, "another value"]]);
  const changed = fingerprintOf(declared, around);
  around.source.variables = () => undefined;
  return changed !== fingerprintOf(declared, around);
}

function surroundingsOf(flags: Common, file: string, global: string): Surroundings {
  const settings = localSettings(flags);
  const source = new Source(file, settings);
  const isGlobal = file === global;
  const layers = [
    { name: "the environment", get: (variable: string) => valueIn(process.env, variable) },
    ...(isGlobal ? [source] : [source, new Source(global, settings)]).map(dotenvLayer),
  ];
  return {
    group: isGlobal ? "global" : "workspace",
    folder: source.folder,
    workspace: isGlobal ? resolve() : source.folder,
    layers,
    environment: process.env,
    source,
    tokens: [],
    isGateway: ({ host, pathname }) => pathname === "/mcp" && host === `${settings.host}:${settings.port}`,
  };
}
