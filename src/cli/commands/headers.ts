import { homedir } from "node:os";
import { join } from "node:path";
import { holdsManyProjects } from "../../config/workspace.js";
import { restrictedTokenIn } from "../../state/tokens.js";
import { randomId } from "../../util/hash.js";
import { workingFolderOf } from "../../util/os.js";
import { isFolder, realFolder, realPath } from "../../util/paths.js";
import { startedInHeader } from "../bridge/holders.js";
import { clientFilter } from "../clients/client-filter.js";
import { command } from "../command.js";
import { withQuery } from "../daemon/client.js";
import { ensureDaemon } from "../daemon/ensure.js";
import { attach, HEADERS_SESSION_PREFIX } from "../daemon/session.js";
import { tokenOf } from "../daemon/token.js";
import { workspaceAt } from "../invocation.js";

interface Flags {
  client?: string;
  parent?: string;
  workspace?: string | false;
  mode?: string;
  server?: string;
}

export default command(
  "print the HTTP headers of a new session in this folder, for a client to run; starts the daemon if need be",
)
  .option("--client <name>", "apply this client's own permission rules")
  .option("--parent <pid>", "the client's process, whose folder counts if this one is Claude Code's config folder")
  .option("--workspace <dir>", "the workspace; by default the nearest folder with a .mcp.json, or else this one")
  .option("--no-workspace", "name no workspace")
  .option("--server <name>", "serve this one server as itself, with its own names")
  .choice("--mode <mode>", "the mode that the client's URL has", ["search"])
  .examples("headers")
  .action(async (flags: Flags) => {
    const folder = clientsFolder(flags.parent);
    const found =
      flags.workspace === false ? undefined : flags.workspace ? realFolder(flags.workspace) : workspaceAt(folder);
    // The agent token opens no home folder, and a project only once an admin has opened a session there.
    const workspace = found === undefined || (holdsManyProjects(found) && !flags.workspace) ? undefined : found;
    await ensureDaemon();
    // A restricted token names no folder to the daemon, and may have a workspace of its own.
    const isRestricted = restrictedTokenIn(process.env) !== undefined;
    const startedIn = isRestricted && !flags.workspace ? workspace : undefined;
    if (workspace !== undefined && !isRestricted) await attach(workspace);
    const filter = flags.client === undefined ? {} : await clientFilter(flags.client, folder, flags);
    const headers = {
      Authorization: `Bearer ${await tokenOf("agent")}`,
      "Patchbay-Session": HEADERS_SESSION_PREFIX + randomId(6),
      "Patchbay-Query": withQuery("", {
        workspace: startedIn ? undefined : workspace,
        server: flags.server,
        ...filter,
      }).slice(1),
      ...startedInHeader(startedIn),
    };
    console.log(JSON.stringify(headers));
  });

/** Claude Code runs the helper of a user's entry in its config folder, and does not tell it the project. */
function clientsFolder(parent: string | undefined): string {
  const here = realFolder(".");
  if (here !== realPath(process.env.CLAUDE_CONFIG_DIR || join(homedir(), ".claude"))) return here;
  const folder = (parent === undefined ? process.env.PWD : workingFolderOf(Number(parent))) ?? "";
  return isFolder(folder) ? realPath(folder) : homedir();
}
