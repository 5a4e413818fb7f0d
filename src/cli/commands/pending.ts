import type { WaitingCall } from "../../routes/confirmations.js";
import { command } from "../command.js";
import { api } from "../daemon/client.js";
import { confirmationPath } from "../daemon/confirmations.js";
import { print } from "../output.js";

export default command("list the calls that wait for your confirmation, or show one with its whole arguments")
  .argument("[id]")
  .examples("pending", "pending 3f9c1e07b2a4d658")
  .action(async (id: string | undefined) => {
    const answer = await api("GET", id === undefined ? "/api/confirmations" : confirmationPath(id));
    const calls = (answer.get("confirmations")?.value ?? [answer.value]) as WaitingCall[];
    const advice = "Answer with: patchbay allow ID [--session], or: patchbay deny ID";
    print(answer, calls.length ? [...calls.flatMap(show), advice] : "No call waits for confirmation.");
  });

function show({ id, question, program, workspace, sessionId, token, expires }: WaitingCall): string[] {
  const seconds = Math.max(0, Math.round((Date.parse(expires) - Date.now()) / 1000));
  const facts = [
    program,
    workspace && `in ${workspace}`,
    sessionId && `session ${sessionId}`,
    token && `token ${token}`,
  ];
  return [`${id}  ${[...facts.filter(Boolean), `${seconds} s left`].join(", ").replace(/\s/g, " ")}`, question, ""];
}
