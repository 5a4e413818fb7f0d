import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { type Common, daemonUrl, withQuery } from "../daemon/client.js";
import { localSettings } from "../editing/files.js";
import { MAIN } from "../daemon/launch.js";
import type { Narrowing } from "../narrowing.js";
import type { Client } from "./clients.js";
import type { Written } from "./entries.js";

/** How a client's entry reaches the gateway, and what it sees there. */
export interface Route extends Narrowing {
  http?: boolean;
  /** A fixed one, or `false` for none; otherwise the client's folder. */
  workspace?: string | false;
  session?: string;
}

const TEXT = { type: "string" } as const;
const textOf = (value: unknown) => (typeof value === "string" ? value : undefined);

/** The route of an existing entry. */
export function routeOf(client: Client, entry: Written): Route {
  const url = entry.command === undefined ? textOf(entry.url ?? entry.httpUrl) : undefined;
  const args = [entry.command, entry.args].flat().filter((word) => typeof word === "string");
  const options = { tools: TEXT, mode: TEXT, workspace: TEXT, session: TEXT };
  const given: Written =
    url === undefined
      ? parseArgs({ args, options, strict: false }).values
      : Object.fromEntries(new URLSearchParams(/\?.*/.exec(url)?.[0]));
  const isUsual = [client.folder, ...(client.bridgeFlags ?? [])].includes(textOf(given.workspace));
  const hasNone = given["no-workspace"] && !client.bridgeFlags?.includes("--no-workspace");
  return {
    http: (url !== undefined && client.http !== undefined) || undefined,
    workspace: hasNone ? false : isUsual ? undefined : textOf(given.workspace),
    session: textOf(given.session),
    tools: textOf(given.tools),
    readonly: given.readonly === true || /^(?:true|1|)$/i.test(textOf(given.readonly) ?? "false") || undefined,
    mode: textOf(given.mode),
  };
}

/** A route as flags, each with its value. */
export const flagsOf = (route: Route): string[][] =>
  Object.entries(route).flatMap(([name, value]: [string, string | boolean | undefined]) => {
    if (value === undefined) return [];
    return [typeof value === "string" ? [`--${name}`, value] : [value ? `--${name}` : `--no-${name}`]];
  });

/** The entry for a route. The bridge goes by absolute paths: a client started from the desktop has no shell's PATH. */
export function entryFor(flags: Common, client: Client, { http, ...route }: Route, token?: string): Written {
  if (http) return client.http!(urlOf(flags, client, route), token);
  return client.stdio(process.execPath, [
    MAIN,
    "connect",
    ...(flags.home ? ["--home", resolve(flags.home)] : []),
    ...(route.workspace === undefined ? (client.bridgeFlags ?? []) : []),
    ...flagsOf(route).flat(),
  ]);
}

function urlOf(flags: Common, { folder }: Client, { workspace = folder, ...rest }: Route): string {
  const { host, port } = localSettings(flags);
  // The client would not know its variable once that is escaped.
  const variable = workspace && /^\$?\{/.test(workspace);
  const path = withQuery("/mcp", { ...rest, workspace: variable ? undefined : workspace || undefined });
  const { href, search } = new URL(path, daemonUrl(flags) ?? `http://${host}:${port}`);
  return variable ? `${href}${search ? "&" : "?"}workspace=${workspace}` : href;
}
