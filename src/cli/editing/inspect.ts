import { dirname } from "node:path";
import type { Resolved } from "../../config/entry.js";
import type { Declared } from "../../config/file/parse.js";
import { Reader } from "../../config/file/reader.js";
import { type ResolveContext, resolveEntry } from "../../config/resolve/resolve.js";
import { dotenvLayer, environmentLayer, secretLayers } from "../../config/resolve/variables.js";
import { Secrets } from "../../config/secrets/secrets.js";
import { localSettings, workspaceAt } from "../invocation.js";

/** Resolves the entries of a file as an agent started from this shell would get them. Nothing is started. */
export function resolverFor(file: string, global: string): (declared: Declared) => Resolved {
  const settings = localSettings();
  const reader = new Reader(settings);
  const isGlobal = file === global;
  const context: ResolveContext = {
    settings,
    group: isGlobal ? "global" : "workspace",
    folder: dirname(file),
    workspace: isGlobal ? workspaceAt() : dirname(file),
    layers: [
      environmentLayer("the environment", process.env),
      ...(isGlobal ? [] : [dotenvLayer(reader, dirname(file))]),
      ...secretLayers(new Secrets(settings, () => false).byName),
      dotenvLayer(reader, dirname(global)),
    ],
    environments: { daemon: process.env, session: undefined },
    reader,
    holdsToken: () => false,
    isGateway: ({ host, pathname }) => pathname === "/mcp" && host === `${settings.host}:${settings.port}`,
  };
  return (declared) => resolveEntry(declared, context);
}
