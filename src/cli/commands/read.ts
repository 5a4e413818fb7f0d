import { Fault } from "../../util/fault.js";
import { command } from "../command.js";
import { api } from "../daemon/client.js";
import { type SessionFlags, workingSession } from "../daemon/session.js";
import { print, showContent, waiting } from "../output.js";

export default command("read a resource")
  .argument("<uri>", "its URI, as `patchbay resources` shows it")
  .sessionOrGlobal()
  .exclusive("--raw", "write its exact bytes, to a file or a pipe", "json")
  .examples("read memory://knowledge-graph", "read memory://knowledge-graph --raw > graph.json")
  .action(async (uri: string, flags: SessionFlags & { raw?: boolean }) => {
    if (flags.raw && process.stdout.isTTY)
      throw new Fault("invalid_request", "--raw does not write to a terminal; redirect it");
    const result = await waiting("Reading", api("POST", "/api/read", { uri, sessionId: await workingSession(flags) }));
    const contents = result.get("contents")?.items ?? [];
    if (!flags.raw) return print(result, contents.map(showContent));
    for (const each of contents)
      process.stdout.write(each.get("text")?.string ?? Buffer.from(each.get("blob")?.string ?? "", "base64"));
  });
