import { command } from "../command.js";
import { answerCall } from "../daemon/confirmations.js";

export default command("refuse a call that waits for your confirmation")
  .argument("<id>", "as `patchbay pending` shows it")
  .examples("deny 3f9c1e07b2a4d658")
  .action((id: string) => answerCall(id, false));
