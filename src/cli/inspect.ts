import { resolve } from "node:path";
import { dotenvLayer, valueIn } from "../config/config.js";
import { type Resolved, resolveEntry } from "../config/entry.js";
import type { Declared } from "../config/file.js";
import { Source } from "../config/source.js";
import type { Common } from "./daemon.js";
import { localSettings } from "./files.js";

/** Resolves the entries of a file as an agent started from this shell would get them. Nothing is started. */
export function resolverFor(flags: Common, file: string, global: string): (declared: Declared) => Resolved {
  const settings = localSettings(flags);
  const source = new Source(file, settings);
  const isGlobal = file === global;
  const layers = [
    { name: "the environment", get: (variable: string) => valueIn(process.env, variable) },
    ...(isGlobal ? [source] : [source, new Source(global, settings)]).map(dotenvLayer),
  ];
  return (declared) =>
    resolveEntry(declared, {
      group: isGlobal ? "global" : "workspace",
      folder: source.folder,
      workspace: isGlobal ? resolve() : source.folder,
      layers,
      environment: process.env,
      source,
      tokens: [],
      isGateway: ({ host, pathname }) => pathname === "/mcp" && host === `${settings.host}:${settings.port}`,
    });
}
