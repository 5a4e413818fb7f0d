import { Fault, messageOf } from "../../util/fault.js";
import { realFolder } from "../../util/paths.js";
import { printable } from "../../util/printable.js";
import type { FilterFlags } from "../command.js";
import { globalFile } from "../editing/files.js";
import { localSettings } from "../invocation.js";
import { CLIENTS } from "./clients.js";
import { Draft } from "./files/draft.js";
import { withGlobs } from "./gateway-entry.js";
import { ClientState } from "./plans/client-state.js";
import { restricts } from "./rules/twins.js";

const warn = (message: string) => console.error(`patchbay: ${printable(message)}`);

/**
 * Adds to a connection's filter what the client's own rules mean in this folder. They are read at each start, so a rule
 * that was written later, or came with a project, holds although it has no twin.
 */
export async function clientFilter(
  id: string,
  folder: string,
  flags: FilterFlags & { workspace?: string | false | undefined; server?: string },
): Promise<Pick<FilterFlags, "exclude" | "direct">> {
  if (!Object.hasOwn(CLIENTS, id))
    throw new Fault("invalid_request", `--client must be one of ${Object.keys(CLIENTS).join(", ")}`);
  if (flags.server !== undefined)
    throw new Fault(
      "invalid_request",
      "--client is for the merged view; with --server the client applies its rules itself",
    );
  // A client cannot apply a file that does not parse either.
  const draft = new Draft({ onUnreadable: (error) => warn(`its rules are not applied: ${messageOf(error)}`) });
  const file = await globalFile().catch(() => localSettings().config);
  const state = new ClientState(id, file, draft);
  const known = state.gatewayServers(folder, { workspace: flags.workspace && realFolder(flags.workspace) });
  const rules = state.rules(folder, known, { alsoNamed: true });
  for (const { rule, server, exposed } of rules.gaps()) {
    if (restricts(rule) && rule.effect !== "deny" && known.has(server))
      warn(`${exposed.join(", ")} is hidden, since ${rule.written} in ${rule.file} has no twin; see: patchbay doctor`);
  }
  const { exclude, direct } = rules.filter(flags.mode === "search");
  return { exclude: withGlobs(flags.exclude, exclude), direct: withGlobs(flags.direct, direct) };
}
