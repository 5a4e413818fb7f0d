import { resolve } from "node:path";
import { holdsManyProjects, nearestWith } from "../../config/workspace.js";
import type { Listing } from "../../mounts/listing.js";
import { Fault } from "../../util/fault.js";
import { isFolder, realFolder } from "../../util/paths.js";
import { command } from "../command.js";
import { print } from "../output.js";
import { post } from "./client.js";
import { attach, fetchListing, ownSession, serversOf, type SessionFlags } from "./session.js";

/** `workspace` is empty if the flag has no folder. */
type ToggleFlags = SessionFlags & { workspace?: string };

const PATH = /^\.\.?$|[\\/]/;

export function toggleCommand(verb: "enable" | "disable") {
  const toggle = command(
    `switch a server or one of its tools ${verb === "enable" ? "on again" : "off"}; no file is changed`,
  )
    .arguments("<server> [tool]")
    .sessionOption("for this session alone, instead of for everyone")
    .exclusive("--workspace [dir]", "for this folder's project alone, or for a folder such as ./app", "session")
    .examples(`${verb} postgres`, `${verb} postgres --workspace`, `${verb} github delete_repository --session review`)
    .action((server: string, tool: string | undefined, flags: ToggleFlags) =>
      run(verb === "enable", server, tool, flags),
    );
  // The flag takes the next word only if that is a path, so that it may stand before the server or the tool.
  const parse = toggle.parseOptions.bind(toggle);
  toggle.parseOptions = (words) =>
    parse(words.map((word, at) => (word === "--workspace" && !PATH.test(words[at + 1] ?? "") ? "--workspace=" : word)));
  return toggle;
}

/** The folder that the flag names, or else the top of the current project. */
function folderOf(given: string): string {
  if (given) return isFolder(given) ? realFolder(given) : resolve(given);
  const here = realFolder(".");
  const top = nearestWith(here, ".mcp.json", ".git");
  return top && !holdsManyProjects(top) ? top : here;
}

async function run(enabled: boolean, server: string, tool: string | undefined, flags: ToggleFlags): Promise<void> {
  const { session } = flags;
  const workspace = flags.workspace === undefined ? undefined : folderOf(flags.workspace);
  // A switch for everyone may name a server that only this folder has.
  const own = workspace !== undefined && isFolder(workspace) ? await attach(workspace) : await ownSession(flags);
  // Only a tool's name needs a catalog, so a server that hangs can be switched off without waiting for it.
  await fetchListing(own, tool !== undefined);
  const listing = await post<Listing>("/api/toggle", { server, tool, enabled, sessionId: session, workspace });
  const rows = enabled ? serversOf(listing, server) : [];
  const off = tool ? undefined : rows.find(({ status }) => status === "disabled");
  if (off) {
    const why = off.fix ? `another switch holds; run: ${off.fix}` : 'its entry says "disabled": true';
    throw new Fault("invalid_config", `${server} is still off: ${why}`);
  }
  const withheld = rows[0]?.withheld?.find(({ name, code }) => name === tool && code !== "app_only");
  if (withheld) throw new Fault("invalid_config", `${tool} is still withheld: ${withheld.reason}`);
  const who = workspace ? `the workspace ${workspace}` : session === undefined ? "everyone" : `the session ${session}`;
  const lines = [`${tool ? `${tool} of ` : ""}${server} is ${enabled ? "on" : "off"} for ${who}.`];
  const fix = enabled && !workspace && session === undefined ? await switchHere(own, server, tool) : undefined;
  print(listing, fix ? [...lines, `It is still off in this project; run: ${fix}`] : lines);
}

/** The command that removes a switch which still holds in the command's own session. */
async function switchHere(sessionId: string | undefined, server: string, tool: string | undefined) {
  const rows = serversOf(await fetchListing(sessionId, false), server);
  if (!tool) return rows.find(({ status }) => status === "disabled")?.fix;
  return rows[0]?.withheld?.find(({ name, code }) => name === tool && code === "disabled")?.fix;
}
