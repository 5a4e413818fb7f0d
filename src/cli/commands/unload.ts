import { Argument } from "commander";
import { Fault } from "../../util/fault.js";
import { command } from "../command.js";
import {
  agentSessions,
  guardedWrite,
  type GuardFlags,
  onceStarted,
  onlyOne,
  type SessionFlags,
} from "../daemon/session.js";
import { printListing } from "../output.js";

export default command("drop a group from the session of the agent in this folder; `refresh` restores its workspace")
  .addArgument(new Argument("<group>", "the servers to drop").choices(["workspace", "manual"]))
  .guardOptions()
  .sessionOption()
  .examples("unload workspace", "unload manual --session demo")
  .action(async (group: string, flags: SessionFlags & GuardFlags) => {
    const sessionId = onlyOne(await agentSessions(flags));
    if (sessionId === undefined)
      throw new Fault("unknown_session", "no agent works here; give --session one of `patchbay sessions`");
    printListing(await onceStarted(await guardedWrite(flags, "POST", "/api/unload", { sessionId, group })));
  });
