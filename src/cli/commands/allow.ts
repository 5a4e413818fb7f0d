import { command } from "../command.js";
import { answerCall } from "../daemon/confirmations.js";

export default command("let a call run that waits for your confirmation")
  .argument("<id>", "as `patchbay pending` shows it")
  .option("--session", "also allow its tool, with any arguments, for the rest of its session")
  .examples("allow 3f9c1e07b2a4d658", "allow 3f9c1e07b2a4d658 --session")
  .action((id: string, { session }: { session?: boolean }) => answerCall(id, true, session));
